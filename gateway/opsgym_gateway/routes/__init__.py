"""The REST routes. Each parses its request, calls one function and builds the response."""
