"""Alembic migrations for the history database. `opsgym migrate` runs them."""
