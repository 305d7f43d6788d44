"""Gives each environment an app of its own, since OpenEnv's validator wants an OpenAPI document with bare paths."""

from functools import cache

from starlette.types import Receive, Scope, Send

from opsgym_gateway import web
from opsgym_gateway.http.openapi import Api
from opsgym_gateway.openenv import mcp, routes, task_api
from opsgym_gateway.openenv.mount import EnvMount
from opsgym_gateway.routes import health

_WIRE_VERSION = "1.0.0"  # the validator reads which protocol is spoken from the document's version


def add_environments(gateway: Api, root_env: str | None) -> None:
    """Serve each under /envs/{env}, and perhaps one at the root too."""

    @cache  # each is built on first use, so that a gateway starts quickly
    def app_of(env: str, path: str) -> Api:
        entrance = EnvMount(env, path)
        app = Api(title=f"opsgym {env}", description=entrance.rules.description)
        app.include_router(health.router)
        add_routes(app, entrance)
        return app

    def add_routes(app: Api, entrance: EnvMount) -> None:
        app.state.entrance, app.version, app.action_type = entrance, _WIRE_VERSION, entrance.rules.action_type
        if not entrance.path:
            for path in sorted(entrance.rules.presets, reverse=True):  # "a/b" before "a", which would swallow it
                app.mount(f"/{path}", app_of(entrance.env, path))
        for router in (routes.router, mcp.router, routes.about_router, task_api.router):
            app.include_router(router)
        app.include_router(web.redirects)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        await app_of(scope["path_params"]["env"], "")(scope, receive, send)

    gateway.mount("/envs/{env}", dispatch)
    if root_env:
        add_routes(gateway, app_of(root_env, "").state.entrance)
