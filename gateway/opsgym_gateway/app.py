"""Puts the gateway together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from opsgym.settings import Settings
from opsgym.types import Json
from opsgym_gateway import bodies, problems
from opsgym_gateway.access import SameOrigin
from opsgym_gateway.context import Context, open_context
from opsgym_gateway.routes import envs, episodes, evaluations, health
from opsgym_gateway.tools import service_urls
from opsgym_storage.database import Database


class _Gateway(FastAPI):
    def openapi(self) -> Json:
        document = super().openapi()
        components = document["components"]
        components["schemas"] = bodies.documented_schemas() | components["schemas"]
        return document


def create_app(settings: Settings, database: Database, owner: str) -> FastAPI:
    """`owner` is who runs the evaluations that are submitted to this gateway."""
    if service_urls(settings):
        settings.require("service_token")

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Context]]:
        async with open_context(settings, database, owner) as context:
            yield {"context": context}

    problem = {
        "description": "A problem",
        "content": {problems.MEDIA_TYPE: {"schema": problems.Problem.model_json_schema()}},
    }
    app = _Gateway(
        title="opsgym",
        version=version("opsgym"),
        lifespan=lifespan,
        redoc_url=None,
        responses={"4XX": problem, "5XX": problem},
    )
    app.add_middleware(SameOrigin)
    problems.install(app)
    for routes in (episodes, evaluations, envs, health):
        app.include_router(routes.router)
    return app
