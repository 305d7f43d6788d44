"""Builds JSON schemas with no references, titles or nulls, so that any constrained decoder accepts them."""

from opsgym import Json

TEXT: Json = {"type": "string"}
NOTE: Json = TEXT | {"description": "Optional text, which earns nothing."}


def one_of(*values: str | int) -> Json:
    return {"type": "integer" if isinstance(values[0], int) else "string", "enum": list(values)}


def object_of(**fields: Json) -> Json:
    """An object with exactly these fields. All are required, except those whose schema is `NOTE`."""
    required = [name for name, schema in fields.items() if schema != NOTE]
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}


def function(name: str, description: str, /, **parameters: Json) -> Json:
    """An entry of `tools()`."""
    return {"name": name, "description": description, "parameters": object_of(**parameters)}
