"""HTTP code that all routes share: middleware, request parsing, error responses and the OpenAPI document."""
