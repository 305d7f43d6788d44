"""Requests to models: how many may be in flight, whose turn it is, and when to retry."""
