"""Builds the gateway's ASGI app from its routes and middleware."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from starlette.types import ASGIApp

from opsgym.settings import Settings
from opsgym_gateway import web
from opsgym_gateway.context import Context, GatewayOptions, open_context
from opsgym_gateway.http.load_shedding import LoadShedMiddleware
from opsgym_gateway.http.middleware import FastPathMiddleware, RequestLogMiddleware, SameOriginMiddleware
from opsgym_gateway.http.openapi import Api
from opsgym_gateway.openenv.app import add_environments
from opsgym_gateway.openenv.websocket import WebSocketRouter
from opsgym_gateway.routes import (
    batches,
    claims,
    datasets,
    envs,
    episodes,
    evaluations,
    health,
    history,
    interactive,
    judgings,
    metrics,
)
from opsgym_services import tracing
from opsgym_storage.sql.database import Database


def create_app(settings: Settings, database: Database, owner: str, options: GatewayOptions) -> ASGIApp:
    """`owner` names the workers that may run the evaluations submitted to this gateway."""
    if settings.service_urls():
        settings.require("service_token")

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Context]]:
        async with open_context(settings, database, owner, options) as context:
            yield {"context": context}

    app = Api(title="opsgym", lifespan=lifespan)
    web.install(app)
    play, results = (episodes, batches, claims), (history, evaluations, judgings, datasets)
    for routes in (*play, *results, envs, interactive, health, metrics):
        app.include_router(routes.router)
    add_environments(app, options.root_env)
    logged = RequestLogMiddleware(
        SameOriginMiddleware(LoadShedMiddleware(WebSocketRouter(FastPathMiddleware(app), options.root_env), settings))
    )
    if tracing.tracer is None:
        return logged
    from opsgym_gateway.http.spans import TracingMiddleware

    return TracingMiddleware(logged, tracing.tracer)
