"""Gives each environment an app of its own, since OpenEnv's validator wants an OpenAPI document with bare paths."""

from functools import cache

from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from opsgym_gateway.api import Api
from opsgym_gateway.openenv import catalogue, http, mcp, socket, task_api
from opsgym_gateway.openenv.entrance import Entrance
from opsgym_gateway.routes import health

_WIRE_VERSION = "1.0.0"  # the validator reads which protocol is spoken from the document's version


def serve_at_root(app: Api, entrance: Entrance) -> None:
    """Add an environment's routes, and its presets under them."""
    app.state.entrance, app.version, app.action_type = entrance, _WIRE_VERSION, entrance.rules.action_type
    if not entrance.path:
        for path in sorted(entrance.rules.presets, reverse=True):  # "a/b" before "a", which would swallow it
            app.mount(f"/{path}", _app(Entrance(entrance.env, path)))
    for routes in (http, socket, mcp, catalogue, task_api):
        app.include_router(routes.router)


def _app(entrance: Entrance) -> FastAPI:
    app = Api(title=f"opsgym {entrance.env}", description=entrance.rules.description)
    app.include_router(health.router)
    serve_at_root(app, entrance)
    return app


class Environments:
    """The ASGI app behind /envs/{env}. It builds each on first use, so that a gateway starts quickly."""

    def __init__(self) -> None:
        self._of = cache(lambda name: _app(Entrance(name)))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._of(scope["path_params"]["env"])(scope, receive, send)
