"""A FastAPI app with opsgym's problem documents, and with its bodies and keys in the OpenAPI document."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from opsgym.types import Json
from opsgym_gateway import bodies, problems

_REFERENCE = "#/components/schemas/{model}"


class Api(FastAPI):
    action_type: type[BaseModel] | None = None  # where an environment's /step is served

    def __init__(self, **settings: Any) -> None:
        schema = problems.Problem.model_json_schema()
        problem = {"description": "A problem", "content": {problems.MEDIA_TYPE: {"schema": schema}}}
        super().__init__(
            version=version("opsgym"),
            docs_url=None,
            redoc_url=None,
            responses={"4XX": problem, "5XX": problem},
            **settings,
        )
        problems.install(self)

    def openapi(self) -> Json:
        document = super().openapi()
        components, schemas = document["components"], bodies.documented_schemas()
        if self.action_type:
            action = self.action_type.model_json_schema(ref_template=_REFERENCE)
            schemas |= action.pop("$defs", {}) | {"Action": action}
        components["schemas"] = schemas | components["schemas"]
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        return document
