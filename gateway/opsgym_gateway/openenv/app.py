"""Gives each environment an app of its own, since OpenEnv's validator wants an OpenAPI document with bare paths."""

from functools import cache

from starlette.types import Receive, Scope, Send

from opsgym_gateway import web
from opsgym_gateway.http.openapi import Api
from opsgym_gateway.openenv import mcp, routes, task_api
from opsgym_gateway.openenv.mount import EnvMount
from opsgym_gateway.routes import health

_PROTOCOL_VERSION = "1.0.0"  # the validator reads the protocol's version from the OpenAPI document's


def add_environments(gateway: Api, root_env: str | None) -> None:
    """Serve each under /envs/{env}, and `root_env` at the root too."""

    @cache  # each is built on first use, so that a gateway starts quickly
    def app_of(env: str, preset: str) -> Api:
        mount = EnvMount(env, preset)
        app = Api(title=f"opsgym {env}", description=mount.env.description)
        app.include_router(health.router)
        add_routes(app, mount)
        return app

    def add_routes(app: Api, mount: EnvMount) -> None:
        app.state.mount, app.version, app.action_type = mount, _PROTOCOL_VERSION, mount.env.action_type
        if not mount.preset:
            for preset in sorted(mount.env.presets, reverse=True):  # "a/b" before "a", whose mount would match it too
                app.mount(f"/{preset}", app_of(mount.name, preset))
        for router in (routes.router, mcp.router, routes.about_router, task_api.router):
            app.include_router(router)
        app.include_router(web.redirects)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        await app_of(scope["path_params"]["env"], "")(scope, receive, send)

    gateway.mount("/envs/{env}", dispatch)
    if root_env:
        add_routes(gateway, app_of(root_env, "").state.mount)
