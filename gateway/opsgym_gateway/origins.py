"""Keeps web pages of other origins out."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from opsgym.errors import Forbidden
from opsgym_gateway import problems


class SameOrigin:
    """Browsers let any site open a socket here, and post a body that is read whatever its content type."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            if (origin := headers.get("origin")) and origin.partition("://")[2] != headers.get("host"):
                refusal = Forbidden("cross_origin", "Pages of other origins may not call this server.")
                app = problems.from_error(refusal) if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send)
