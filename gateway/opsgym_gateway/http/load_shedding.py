"""Shares a gateway between projects: rejects requests past its limits, and pauses a project that hogs the loop."""

import asyncio
import types
from collections import Counter, defaultdict
from collections.abc import Awaitable, Generator
from time import monotonic, perf_counter
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from opsgym.errors import Busy, OpsgymError
from opsgym.settings import Settings
from opsgym_gateway.auth import Authenticator
from opsgym_gateway.http import errors
from opsgym_gateway.openenv import websocket

_LONG_SECONDS = 0.003  # shorter stretches are ordinary play, and are not counted
_SHARE = 0.2
_ALLOWANCE_SECONDS = 0.5  # taken off each pause, so that an occasional long stretch causes none
_ACTIVE_SECONDS = 3


class LoopThrottle:
    def __init__(self) -> None:
        self._throttled_until: dict[str, float] = {}
        self._last: tuple[str | None, float] = None, 0  # the project that ran last, and when
        self._last_other = -float("inf")  # when any other project than that one last ran

    @types.coroutine
    def run(self, project: str, request: Awaitable[None]) -> Generator[Any, None, None]:
        """Await `request`, timing each stretch between two of its waits, and first pausing if it is over its share."""
        stretches = request.__await__()
        interruption: BaseException | None = None
        while True:
            try:
                while interruption is None and (pause := self._pause_for(project)) > 0:
                    yield from asyncio.sleep(pause).__await__()
            except BaseException as raised:  # a cancellation, which the request must see
                interruption = raised
            began = perf_counter()
            try:
                awaited = stretches.throw(interruption) if interruption else stretches.send(None)
            except StopIteration:
                return
            finally:
                self._ran(project, began)
            try:
                interruption = None
                yield awaited
            except BaseException as raised:
                interruption = raised

    def _pause_for(self, project: str) -> float:
        if (until := self._throttled_until.get(project)) is None:
            return 0
        if (remaining := until - perf_counter()) <= 0:
            del self._throttled_until[project]
        return remaining - _ALLOWANCE_SECONDS

    def _ran(self, project: str, began: float) -> None:
        now, (last, when) = perf_counter(), self._last
        if last != project:
            self._last_other = when if last else self._last_other
        self._last = project, now
        if now - began > _LONG_SECONDS and began - self._last_other < _ACTIVE_SECONDS:
            self._throttled_until[project] = max(self._throttled_until.get(project, 0), began) + (now - began) / _SHARE


_ALWAYS_ANSWERED = frozenset(("/health", "/ready", "/metrics"))
_RETURNS_A_SECOND = 500
_LONGEST_WAIT = 15
_UNAUTHENTICATED, _VISITORS = "(unauthenticated)", "(visitors)"  # no project has such a name


class RequestSlots:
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


class LoadShedMiddleware:
    """Each method has its own places, so queries that wait on a slow database cannot crowd out play."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._limits = {"http": settings.max_requests, "websocket": settings.max_sockets}
        self._places = defaultdict[str | None, RequestSlots](RequestSlots)
        detail = f"This gateway has {settings.max_requests:,} requests in hand (max_requests). Try again."
        self._refusals = [errors.from_error(Busy("overloaded", detail)) for _ in range(_LONGEST_WAIT)]
        for seconds, refusal in enumerate(self._refusals, 1):
            refusal.headers["Retry-After"] = str(seconds)
        self._next_return = 0.0
        self._loop_time = LoopThrottle()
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
            await websocket.refuse(WebSocket(scope, receive, send), self._no_socket)

    def _refusal(self) -> Response:
        """The more are waiting, the later each is asked back, or refusing them would take the whole core."""
        now = monotonic()
        wait = min(max(self._next_return - now, 0), _LONGEST_WAIT - 1)
        self._next_return = now + wait + 1 / _RETURNS_A_SECOND
        return self._refusals[int(wait)]


def _holder(scope: Scope) -> str:
    """The project that a request is for. Callers with no valid key count as one project, and so do visitors."""
    access: Authenticator = scope["state"]["context"].authenticator
    headers = Headers(scope=scope)
    try:
        if "opsgym-lease" in headers:
            access.admit_worker(headers)
            return headers.get("opsgym-project", "")
        caller = access.identify(headers)
    except OpsgymError:
        return _UNAUTHENTICATED
    return _VISITORS if caller.visitor else caller.project
