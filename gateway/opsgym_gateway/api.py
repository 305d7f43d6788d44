"""A FastAPI app with opsgym's problem documents, and with its bodies and keys in the OpenAPI document."""

from importlib.metadata import version
from operator import attrgetter
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from opsgym.types import Json
from opsgym_gateway import problems
from opsgym_gateway.openapi import SCHEMAS, body_schemas

_PROBLEM = {"description": "A problem", "content": problems.CONTENT}


class Api(FastAPI):
    action_type: type[BaseModel] | None = None  # where an environment's /step is served

    def __init__(self, **settings: Any) -> None:
        super().__init__(
            version=version("opsgym"),
            docs_url=None,
            redoc_url=None,
            responses={"4XX": _PROBLEM, "5XX": _PROBLEM},
            generate_unique_id_function=attrgetter("name"),  # generated clients name their methods by it
            **settings,
        )
        problems.install(self)

    def openapi(self) -> Json:
        document = super().openapi()
        components, schemas = document["components"], body_schemas(document["paths"], problems.Problem)
        if self.action_type:
            action = self.action_type.model_json_schema(ref_template=SCHEMAS + "{model}")
            schemas |= action.pop("$defs", {}) | {"Action": action}
        components["schemas"] = schemas | components["schemas"]
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        return document
