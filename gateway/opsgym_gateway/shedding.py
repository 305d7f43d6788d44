"""Refuses what a gateway has no room for, before any work is done on it, so that waits and memory stay bounded."""

from collections import Counter, defaultdict
from time import monotonic

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from opsgym.errors import Busy, OpsgymError
from opsgym.settings import Settings
from opsgym_gateway import problems
from opsgym_gateway.access import Access
from opsgym_gateway.loop_time import LoopTime
from opsgym_gateway.openenv import socket

_ALWAYS_ANSWERED = frozenset(("/health", "/ready", "/metrics"))
_RETURNS_A_SECOND = 500
_LONGEST_WAIT = 15
_UNAUTHENTICATED, _VISITORS = "(unauthenticated)", "(visitors)"  # no project has such a name


class Places:
    """Counts each project's requests in hand. Past the limit, only one with less than an equal share gets in."""

    def __init__(self) -> None:
        self._taken = Counter[str]()
        self._total = 0

    def take(self, holder: str, limit: int) -> bool:
        held = self._taken[holder]
        if self._total >= limit and held * (len(self._taken) + (not held)) >= limit:
            return False
        self._taken[holder] = held + 1
        self._total += 1
        return True

    def give_back(self, holder: str) -> None:
        self._total -= 1
        self._taken[holder] -= 1
        if not self._taken[holder]:
            del self._taken[holder]


class Shedding:
    """Each method has its own places, so queries that wait on a slow database cannot crowd out play."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._limits = {"http": settings.max_requests, "websocket": settings.max_sockets}
        self._places = defaultdict[str | None, Places](Places)
        detail = f"This gateway has {settings.max_requests:,} requests in hand (max_requests). Try again."
        self._refusals = [problems.from_error(Busy("overloaded", detail)) for _ in range(_LONGEST_WAIT)]
        for seconds, refusal in enumerate(self._refusals, 1):
            refusal.headers["Retry-After"] = str(seconds)
        self._next_return = 0.0
        self._loop_time = LoopTime()
        detail = f"This gateway has {settings.max_sockets:,} open sockets (max_sockets). Try again."
        self._no_socket = Busy("overloaded", detail)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit, method = self._limits.get(scope["type"]), scope.get("method")
        if limit is None or (method and scope["path"] in _ALWAYS_ANSWERED):
            await self._app(scope, receive, send)
            return
        places, holder = self._places[method], _holder(scope)
        if places.take(holder, limit):
            try:
                request = self._app(scope, receive, send)
                await (request if holder == _UNAUTHENTICATED else self._loop_time.run(holder, request))
            finally:
                places.give_back(holder)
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


def _holder(scope: Scope) -> str:
    """The project that a request is for. Callers with no valid key count as one project, and so do visitors."""
    access: Access = scope["state"]["context"].access
    headers = Headers(scope=scope)
    try:
        if "opsgym-lease" in headers:
            access.admit_worker(headers)
            return headers.get("opsgym-project", "")
        caller = access.identify(headers)
    except OpsgymError:
        return _UNAUTHENTICATED
    return _VISITORS if caller.visitor else caller.project
