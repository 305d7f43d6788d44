"""Builds the OpenAPI document. Routes parse their own bodies and queries, so FastAPI cannot infer those."""

import json
from importlib.metadata import version
from operator import attrgetter
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from opsgym.api.problems import Problem
from opsgym.types import Json
from opsgym_gateway.http import errors

SCHEMAS = "#/components/schemas/"

_bodies: dict[str, type[BaseModel]] = {}


def parameter(name: str, location: str, description: str) -> Json:
    return {"name": name, "in": location, "schema": {"type": "string", "description": description}}


IDEMPOTENT = {"parameters": [parameter("Idempotency-Key", "header", "Any text. It makes a retry safe.")]}


def body_of(model: type[BaseModel], *, required: bool = True) -> Json:
    """The `openapi_extra` of a route that parses its body with `read`."""
    _bodies[model.__name__] = model
    schema = {"$ref": SCHEMAS + model.__name__}
    return {"requestBody": {"required": required, "content": {"application/json": {"schema": schema}}}}


def query_of(model: type[BaseModel]) -> Json:
    """The `openapi_extra` of a route that parses its query with `read_query`."""
    schema = model.model_json_schema()
    return {
        "parameters": [
            {"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": each}
            for name, each in schema["properties"].items()
        ]
    }


def text_reply(*media_types: str) -> dict[int | str, Json]:
    return {200: {"content": {each: {"schema": {"type": "string"}} for each in media_types}}}


def _body_schemas(paths: Json, *others: type[BaseModel]) -> Json:
    """The schemas of these paths' request bodies, and of `others`."""
    text = json.dumps(paths)
    models = [*(model for name, model in _bodies.items() if f'"{SCHEMAS}{name}"' in text), *others]
    _, found = models_json_schema([(model, "validation") for model in models], ref_template=SCHEMAS + "{model}")
    return dict(found["$defs"])


PROBLEM_CONTENT = {errors.MEDIA_TYPE: {"schema": {"$ref": f"{SCHEMAS}Problem"}}}
_PROBLEM = {"description": "A problem", "content": PROBLEM_CONTENT}


class Api(FastAPI):
    """A FastAPI app that answers errors as problem documents, and documents its request bodies and API keys."""

    action_type: type[BaseModel] | None = None  # set if the app serves an environment's /step

    def __init__(self, **settings: Any) -> None:
        super().__init__(
            version=version("opsgym"),
            docs_url=None,
            redoc_url=None,
            responses={"4XX": _PROBLEM, "5XX": _PROBLEM},
            generate_unique_id_function=attrgetter("name"),  # generated clients name their methods by it
            **settings,
        )
        errors.install(self)

    def openapi(self) -> Json:
        document = super().openapi()
        components, schemas = document["components"], _body_schemas(document["paths"], Problem)
        if self.action_type:
            action = self.action_type.model_json_schema(ref_template=SCHEMAS + "{model}")
            schemas |= action.pop("$defs", {}) | {"Action": action}
        components["schemas"] = schemas | components["schemas"]
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        return document
