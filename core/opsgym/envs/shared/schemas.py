"""Builds JSON schemas that are plain enough for any sampler's grammar: no references, titles or nulls."""

from opsgym.types import Json

TEXT: Json = {"type": "string"}
NOTE: Json = TEXT | {"description": "Optional text, which earns nothing."}


def one_of(*values: str | int) -> Json:
    return {"type": "integer" if isinstance(values[0], int) else "string", "enum": list(values)}


def object_of(**fields: Json) -> Json:
    """Has every one of these fields, except that it may leave out a `NOTE`, and has no other."""
    required = [name for name, schema in fields.items() if schema != NOTE]
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}


def function(name: str, description: str, /, **parameters: Json) -> Json:
    """An entry of `tools()`."""
    return {"name": name, "description": description, "parameters": object_of(**parameters)}
