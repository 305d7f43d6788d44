"""Puts the gateway together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from opsgym.settings import Settings
from opsgym_gateway.api import Api
from opsgym_gateway.context import Context, Serving, open_context
from opsgym_gateway.openenv.app import add_environments
from opsgym_gateway.origins import SameOrigin
from opsgym_gateway.routes import envs, episodes, evaluations, health, history
from opsgym_gateway.tools import service_urls
from opsgym_storage.database import Database


def create_app(settings: Settings, database: Database, owner: str, serving: Serving) -> FastAPI:
    """`owner` is who runs the evaluations that are submitted to this gateway."""
    if service_urls(settings):
        settings.require("service_token")

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Context]]:
        async with open_context(settings, database, owner, serving) as context:
            yield {"context": context}

    app = Api(title="opsgym", lifespan=lifespan)
    app.add_middleware(SameOrigin)
    for routes in (episodes, history, evaluations, envs, health):
        app.include_router(routes.router)
    add_environments(app, serving.root_env)
    return app
