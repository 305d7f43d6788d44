"""Builds JSON schemas that are plain enough for any sampler's grammar: no references, titles or nulls."""

from opsgym.types import Json

TEXT: Json = {"type": "string"}


def one_of(*values: str | int) -> Json:
    return {"type": "integer" if isinstance(values[0], int) else "string", "enum": list(values)}


def object_of(**fields: Json) -> Json:
    """Has every one of these fields, and no other."""
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def function(name: str, description: str, /, **parameters: Json) -> Json:
    """An entry of `tools()`."""
    return {"name": name, "description": description, "parameters": object_of(**parameters)}
