"""Shares a gateway between projects: rejects requests past its limits, and throttles a project's use of the CPU."""

from collections import defaultdict
from functools import cache, partial
from time import monotonic

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from opsgym.errors import Busy, OpsgymError
from opsgym.settings import Settings
from opsgym_gateway.auth import Authenticator
from opsgym_gateway.http import errors
from opsgym_gateway.http.admission import ADMISSION, Admission, RequestSlots
from opsgym_gateway.http.throttle import LoopThrottle
from opsgym_gateway.lockstep import Lockstep
from opsgym_gateway.openenv import websocket

_EXEMPT_PATHS = frozenset(("/health", "/ready", "/metrics"))
_RETRIES_PER_SECOND = 500
_MAX_RETRY_AFTER = 15
_UNAUTHENTICATED, _VISITORS = "(unauthenticated)", "(visitors)"  # no project has such a name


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
        self._lockstep_of = cache(partial(Lockstep, throttle=self._throttle))
        detail = f"This gateway has {settings.max_sockets:,} open sockets (max_sockets). Try again."
        self._too_many_sockets = Busy("overloaded", detail)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit, method = self._limits.get(scope["type"]), scope.get("method")
        if limit is None or (method and scope["path"] in _EXEMPT_PATHS):
            await self._app(scope, receive, send)
            return
        slots, project = self._slots[method], _project_of(scope)
        if slots.acquire(project, limit):
            scope[ADMISSION] = Admission(project, slots, limit, self._lockstep_of(project), self._overloaded)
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
