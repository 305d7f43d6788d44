"""Shares a gateway between projects: rejects requests past its limits, and throttles a project's use of the CPU."""

import asyncio
import types
from collections import Counter, defaultdict
from collections.abc import Awaitable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic, perf_counter
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from opsgym.errors import Busy, OpsgymError
from opsgym.settings import Settings
from opsgym_gateway.auth import Authenticator
from opsgym_gateway.http import errors
from opsgym_gateway.openenv import websocket

_LONG_SECONDS = 0.003  # shorter slices are normal, and are not counted
_SHARE = 0.2
_ALLOWANCE_SECONDS = 0.5  # subtracted from each pause, so that an occasional long slice causes none
_ACTIVE_SECONDS = 3


class LoopThrottle:
    """A request that computes for long, such as the start of a very large episode, blocks the event loop.

    While several projects are active, each may block it for only a fifth of the time.
    """

    def __init__(self) -> None:
        self._throttled_until: dict[str, float] = {}
        self._last: tuple[str | None, float] = None, 0  # the project that ran last, and when
        self._last_other = -float("inf")  # when a different project last ran

    @types.coroutine
    def run(self, project: str, request: Awaitable[None]) -> Generator[Any, None, None]:
        """Await `request`, timing each slice that it runs without yielding. A project over its share waits first."""
        slices = request.__await__()
        interruption: BaseException | None = None
        while True:
            try:
                while interruption is None and (pause := self._pause_for(project)) > 0:
                    yield from asyncio.sleep(pause).__await__()
            except BaseException as raised:  # a cancellation, which the request must see
                interruption = raised
            began = perf_counter()
            try:
                awaited = slices.throw(interruption) if interruption else slices.send(None)
            except StopIteration:
                return
            finally:
                self._record_slice(project, began)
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

    def _record_slice(self, project: str, began: float) -> None:
        now, (last, when) = perf_counter(), self._last
        if last != project:
            self._last_other = when if last else self._last_other
        self._last = project, now
        if now - began > _LONG_SECONDS and began - self._last_other < _ACTIVE_SECONDS:
            self._throttled_until[project] = max(self._throttled_until.get(project, 0), began) + (now - began) / _SHARE


_EXEMPT_PATHS = frozenset(("/health", "/ready", "/metrics"))
_ADMISSION = "opsgym.admission"  # its key in the ASGI scope
_RETRIES_PER_SECOND = 500
_MAX_RETRY_AFTER = 15
_UNAUTHENTICATED, _VISITORS = "(unauthenticated)", "(visitors)"  # no project has such a name


class RequestSlots:
    """Counts each project's active requests. Past the limit, only a project below an equal share gets a slot."""

    def __init__(self) -> None:
        self._taken = Counter[str]()
        self._total = 0

    def acquire(self, project: str, limit: int) -> bool:
        held = self._taken[project]
        if self._total >= limit and held * (len(self._taken) + (not held)) >= limit:
            return False
        self._taken[project] = held + 1
        self._total += 1
        return True

    def release(self, project: str, count: int = 1) -> None:
        self._total -= count
        self._taken[project] -= count
        if not self._taken[project]:
            del self._taken[project]


@dataclass(slots=True)
class Admission:
    """The limits that admitted a request. A batch holds its items to the same."""

    project: str
    slots: RequestSlots
    limit: int
    throttle: LoopThrottle
    overloaded: Busy

    @contextmanager
    def more_slots(self, wanted: int) -> Iterator[int]:
        """Hold up to `wanted` further slots, and give their number."""
        held = 0
        while held < wanted and self.slots.acquire(self.project, self.limit):
            held += 1
        try:
            yield held
        finally:
            self.slots.release(self.project, held)

    async def throttled(self, work: Awaitable[None]) -> None:
        await self.throttle.run(self.project, work)


def admission_of(request: Request) -> Admission:
    admission: Admission = request.scope[_ADMISSION]
    return admission


class LoadShedMiddleware:
    """Rejects a request before any work is done on it, so that latency and memory stay bounded.

    Each HTTP method has its own slots, so that queries waiting on a slow database cannot block steps.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._limits = {"http": settings.max_requests, "websocket": settings.max_sockets}
        self._slots = defaultdict[str | None, RequestSlots](RequestSlots)
        detail = f"This gateway is serving {settings.max_requests:,} requests (max_requests). Try again."
        self._overloaded = Busy("overloaded", detail)
        self._rejections = [errors.from_error(self._overloaded) for _ in range(_MAX_RETRY_AFTER)]
        for seconds, rejection in enumerate(self._rejections, 1):
            rejection.headers["Retry-After"] = str(seconds)
        self._next_retry = 0.0
        self._throttle = LoopThrottle()
        detail = f"This gateway has {settings.max_sockets:,} open sockets (max_sockets). Try again."
        self._too_many_sockets = Busy("overloaded", detail)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit, method = self._limits.get(scope["type"]), scope.get("method")
        if limit is None or (method and scope["path"] in _EXEMPT_PATHS):
            await self._app(scope, receive, send)
            return
        slots, project = self._slots[method], _project_of(scope)
        if slots.acquire(project, limit):
            scope[_ADMISSION] = Admission(project, slots, limit, self._throttle, self._overloaded)
            try:
                request = self._app(scope, receive, send)
                await (request if project == _UNAUTHENTICATED else self._throttle.run(project, request))
            finally:
                slots.release(project)
        elif method:
            await self._rejection()(scope, receive, send)
        else:
            await websocket.reject(WebSocket(scope, receive, send), self._too_many_sockets)

    def _rejection(self) -> Response:
        """Retry-After rises with the number of rejected clients, since a constant 1 s cut play to a quarter."""
        now = monotonic()
        wait = min(max(self._next_retry - now, 0), _MAX_RETRY_AFTER - 1)
        self._next_retry = now + wait + 1 / _RETRIES_PER_SECOND
        return self._rejections[int(wait)]


def _project_of(scope: Scope) -> str:
    """The project that a request is for. Callers with no valid key share one name, and visitors share another."""
    authenticator: Authenticator = scope["state"]["context"].authenticator
    try:
        caller = authenticator.identify_request(scope)
    except OpsgymError:
        return _UNAUTHENTICATED
    if caller.lease is not None:
        return Headers(scope=scope).get("opsgym-project", "")
    return _VISITORS if caller.visitor else caller.project
