"""Refuses what a gateway has no room for, before any work is done on it, so that waits and memory stay bounded."""

from collections import Counter
from time import monotonic

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from opsgym.errors import Busy
from opsgym.settings import Settings
from opsgym_gateway import problems
from opsgym_gateway.openenv import socket

_ALWAYS_ANSWERED = frozenset(("/health", "/ready", "/metrics"))
_RETURNS_A_SECOND = 500
_LONGEST_WAIT = 15


class Shedding:
    """Each method has its own count, so queries that wait on a slow database cannot crowd out play."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._limits = {"http": settings.max_requests, "websocket": settings.max_sockets}
        self._in_hand = Counter[str | None]()
        detail = f"This gateway has {settings.max_requests:,} requests in hand (max_requests). Try again."
        self._refusals = [problems.from_error(Busy("overloaded", detail)) for _ in range(_LONGEST_WAIT)]
        for seconds, refusal in enumerate(self._refusals, 1):
            refusal.headers["Retry-After"] = str(seconds)
        self._next_return = 0.0
        detail = f"This gateway has {settings.max_sockets:,} open sockets (max_sockets). Try again."
        self._no_socket = Busy("overloaded", detail)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit, method = self._limits.get(scope["type"]), scope.get("method")
        if limit is None or (method and scope["path"] in _ALWAYS_ANSWERED):
            await self._app(scope, receive, send)
        elif self._in_hand[method] < limit:
            self._in_hand[method] += 1
            try:
                await self._app(scope, receive, send)
            finally:
                self._in_hand[method] -= 1
        elif method:
            await self._refusal()(scope, receive, send)
        else:
            await socket.refuse(WebSocket(scope, receive, send), self._no_socket)

    def _refusal(self) -> Response:
        """The more are waiting, the later each is asked back, or refusing them would take the whole core."""
        now = monotonic()
        wait = min(max(self._next_return - now, 0), _LONGEST_WAIT - 1)
        self._next_return = now + wait + 1 / _RETURNS_A_SECOND
        return self._refusals[int(wait)]
