"""Adapts JSON schemas to what providers accept, and a model's arguments to its schema."""

import json
from typing import Any

from opsgym.types import Json

_ALTERNATIVES = ("anyOf", "oneOf")


def as_functions(tools: list[Json]) -> list[Json]:
    """An environment's tools as a model is sent them."""
    return [{"type": "function", "function": tool} for tool in with_string_enums(tools)]


def with_string_enums(schema: Any) -> Any:
    """A copy in which each enum of other values is a description instead, since Gemini refuses such an enum."""
    if isinstance(schema, list):
        return [with_string_enums(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {name: with_string_enums(each) if isinstance(each, dict | list) else each for name, each in schema.items()}
    values = copy.get("enum")
    if isinstance(values, list) and not all(isinstance(each, str) for each in values):
        del copy["enum"]
        copy["description"] = f"{copy.get('description', '')} One of {', '.join(map(json.dumps, values))}.".strip()
        if all(type(each) in (int, float) for each in values):
            copy |= {"minimum": min(values), "maximum": max(values)}
    return copy


def without_optional_nulls(value: Any, schema: Json, root: Json | None = None) -> Any:
    """Leaves out each null in an optional field that cannot be null. Models write those for fields they do not use."""
    root = root or schema
    forms = _forms(schema, root)
    if isinstance(value, list):
        items = {"anyOf": [form["items"] for form in forms if "items" in form]}
        return [without_optional_nulls(each, items, root) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, each in value.items():
        owners = [form for form in forms if name in form.get("properties", ())]
        own = {"anyOf": [form["properties"][name] for form in owners]}
        is_optional = any(name not in form.get("required", ()) for form in owners)
        if not (each is None and is_optional and not any(map(_allows_null, _forms(own, root)))):
            kept[name] = without_optional_nulls(each, own, root)
    return kept


def _forms(schema: Any, root: Json) -> list[Json]:
    """The schemas that a value may follow, with references and alternatives resolved."""
    if not isinstance(schema, dict):
        return []
    if "$ref" in schema:
        return _forms(root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2]), root)
    alternatives = [each for name in _ALTERNATIVES for each in schema.get(name, ())]
    return [form for each in alternatives for form in _forms(each, root)] if alternatives else [schema]


def _allows_null(schema: Json) -> bool:
    return "null" in schema.get("type", "null")
