"""Lays one set of config overrides over another."""

from opsgym.types import Json


def merged(base: Json, overrides: Json) -> Json:
    """Nested keys that `overrides` leaves out keep their values."""
    result = dict(base)
    for name, value in overrides.items():
        both = isinstance(value, dict) and isinstance(base.get(name), dict)
        result[name] = merged(base[name], value) if both else value
    return result
