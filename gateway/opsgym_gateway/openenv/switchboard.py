"""Takes each WebSocket straight to its environment. Under FastAPI, one would hold thirty coroutines for its life."""

from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from opsgym import registry
from opsgym.errors import NotFound
from opsgym_gateway.openenv import socket
from opsgym_gateway.openenv.entrance import Entrance


class Switchboard:
    def __init__(self, app: ASGIApp, root_env: str | None) -> None:
        self._app = app
        self._root_env = root_env
        self._entrances: dict[str, Entrance] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            await self._app(scope, receive, send)
        elif entrance := self._entrance_at(scope["path"]):
            await socket.serve(WebSocket(scope, receive, send), entrance)
        else:
            names = ", ".join(registry.names())
            detail = f"There is no environment at this URL. End it with /envs/NAME, one of: {names}."
            await socket.refuse(WebSocket(scope, receive, send), NotFound("unknown_environment", detail))

    def _entrance_at(self, path: str) -> Entrance | None:
        """The path is /envs/NAME/PRESET/ws, with no preset for most, and with no name for the one at the root."""
        if path not in self._entrances:
            match path.split("/"):
                case ["", "envs", env, *inside, "ws"] if env in registry.names():
                    pass
                case ["", *inside, "ws"] if self._root_env:
                    env = self._root_env
                case _:
                    return None
            preset = "/".join(inside)
            if inside and preset not in registry.find(env).presets:
                return None
            self._entrances[path] = Entrance(env, preset)
        return self._entrances[path]
