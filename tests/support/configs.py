"""Configs that keep a test of every environment quick."""

SMALL = {"desk": {"regions": 1, "orders": 8, "tickets": 6}}
"""By environment. The desk's default regions each take the solver seconds."""
