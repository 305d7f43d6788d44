"""ASGI middleware: request ids and logs, the same-origin check, and the fast path for starts and steps."""

import json
import logging
import re
from random import getrandbits
from time import perf_counter

from fastapi import Request, Response
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from opsgym.errors import Forbidden, OpsgymError
from opsgym_gateway import auth, metrics
from opsgym_gateway.http import errors
from opsgym_gateway.routes.episodes import router, start_episode, step_episode
from opsgym_services.request_id import REQUEST_ID

logger = logging.getLogger(__name__)

_HEADER = b"x-request-id"
_is_id = re.compile(rb"[\w.:-]{1,128}").fullmatch
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "DELETE"))


class RequestLogMiddleware:
    """Gives each request an id, and times and logs it. A WebSocket counts as one request.

    It wraps the whole app, so that the response to a crash has the id too.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        request_id = _request_id(scope)
        REQUEST_ID.set(request_id.decode())  # not reset, because uvicorn logs a crash after this returns
        if scope["type"] == "websocket":
            logger.info("Socket %s", scope["path"][:200])
            with metrics.SOCKETS.track_inprogress():
                await self._app(scope, receive, send)
            return
        started, status, cause = perf_counter(), 500, ""

        async def send_with_id(message: Message) -> None:
            nonlocal status, cause
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (_HEADER, request_id)]
            elif status >= 500:
                cause = cause or _detail_of(message.get("body", b""))
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        finally:
            seconds = perf_counter() - started
            metrics.record_request(route_of(scope), status, seconds)
            if logger.isEnabledFor(level := logging.WARNING if status >= 500 else logging.INFO):
                facts = {"status": status, "seconds": round(seconds, 6)}
                line = f"{scope['method']} {scope['path'][:200]} {status}{cause}"
                logger.log(level, "%s", line, extra={"facts": facts})


def _request_id(scope: Scope) -> bytes:
    """The id that the caller or a proxy sent, if it is safe in a log and a header, or else a random one."""
    for name, value in scope["headers"]:
        if name == _HEADER and _is_id(value):
            return bytes(value)
    return b"%016x" % getrandbits(64)


def _detail_of(problem: bytes) -> str:
    try:
        return f": {json.loads(problem)['detail']}"
    except (ValueError, LookupError, TypeError):
        return ""


def route_of(scope: Scope) -> str:
    """The route's pattern. Callers choose the path, so as a metric label it would have unbounded values."""
    pattern = getattr(scope.get("route"), "path", None)
    return f"{scope['method']} {pattern}" if pattern and scope["method"] in _METHODS else "other"


class SameOriginMiddleware:
    """Rejects other origins' pages. Browsers let any site open a WebSocket or post a form without a CORS check."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            if (origin := headers.get("origin")) and origin.partition("://")[2] != headers.get("host"):
                error = Forbidden("cross_origin", "Pages of other origins may not call this server.")
                app = errors.from_error(error) if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send)


_match_fast_path = re.compile(rf"{router.prefix}(?:/([^/]+)/steps)?").fullmatch
_ROUTES = {getattr(route, "endpoint", None): route for route in router.routes}


class FastPathMiddleware:
    """Calls the start and step routes directly. Skipping FastAPI's layers saves 14% of the CPU for REST."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not (found := _match_fast_path(scope["path"])):
            await self._app(scope, receive, send)
            return
        try:
            response = await _call_route(Request(scope, receive), found[1])
        except (OpsgymError, ClientDisconnect) as error:
            response = errors.from_exception(error)
        except Exception as error:
            await errors.from_exception(error)(scope, receive, send)
            raise  # so that uvicorn logs it
        await response(scope, receive, send)


async def _call_route(request: Request, episode_id: str | None) -> Response:
    request.scope["route"] = _ROUTES[step_episode if episode_id else start_episode]  # the metrics' label
    if episode_id:
        return await step_episode(episode_id, request, await auth.any_key_or_worker(request))
    return await start_episode(request, await auth.any_key(request))
