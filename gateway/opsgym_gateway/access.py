"""Who may do what."""

from secrets import compare_digest

from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from opsgym.errors import Forbidden
from opsgym_gateway import problems
from opsgym_gateway.context import context_of


def lease_of(request: Request) -> int | None:
    """The lease that a worker claims to hold. Only the worker token may claim one."""
    lease = request.headers.get("opsgym-lease")
    return None if lease is None else required_lease(request)


def required_lease(request: Request) -> int:
    token = context_of(request).settings.worker_token
    given = request.headers.get("authorization", "").encode()
    lease = request.headers.get("opsgym-lease", "")
    if token and compare_digest(given, f"Bearer {token.get_secret_value()}".encode()) and lease.isdecimal():
        return int(lease)
    raise Forbidden("workers_only", "Only a worker with the gateway's OPSGYM_WORKER_TOKEN may play a trial.")


class SameOrigin:
    """Bodies are read whatever their content type, so browsers would let any site post here without this."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if (origin := headers.get("origin")) and origin.partition("://")[2] != headers.get("host"):
                app = problems.from_error(Forbidden("cross_origin", "Pages of other origins may not call this server."))
        await app(scope, receive, send)
