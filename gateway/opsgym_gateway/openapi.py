"""What the OpenAPI document needs to be told, since routes read their own bodies and queries."""

import json

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from opsgym.types import Json

SCHEMAS = "#/components/schemas/"

_bodies: dict[str, type[BaseModel]] = {}


def parameter(name: str, place: str, description: str) -> Json:
    return {"name": name, "in": place, "schema": {"type": "string", "description": description}}


IDEMPOTENT = {"parameters": [parameter("Idempotency-Key", "header", "Any text. It makes a retry safe.")]}


def body_of(model: type[BaseModel], *, required: bool = True) -> Json:
    """The entry for a body that its route takes through `bodies.read`."""
    _bodies[model.__name__] = model
    schema = {"$ref": SCHEMAS + model.__name__}
    return {"requestBody": {"required": required, "content": {"application/json": {"schema": schema}}}}


def query_of(model: type[BaseModel]) -> Json:
    """The entry for a query that its route takes through `read_query`."""
    schema = model.model_json_schema()
    return {
        "parameters": [
            {"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": each}
            for name, each in schema["properties"].items()
        ]
    }


def text_reply(*media_types: str) -> dict[int | str, Json]:
    return {200: {"content": {each: {"schema": {"type": "string"}} for each in media_types}}}


def body_schemas(paths: Json, *others: type[BaseModel]) -> Json:
    """Those of the bodies that these paths take, and of `others`."""
    text = json.dumps(paths)
    models = [*(model for name, model in _bodies.items() if f'"{SCHEMAS}{name}"' in text), *others]
    _, found = models_json_schema([(model, "validation") for model in models], ref_template=SCHEMAS + "{model}")
    return dict(found["$defs"])
