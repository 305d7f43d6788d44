"""Continues a caller's trace. A request with no `traceparent`, such as a health check, gets no span."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from opsgym_gateway.http.middleware import route_of
from opsgym_services.request_id import REQUEST_ID
from opsgym_services.tracer import Tracer, mark_failed


class TracingMiddleware:
    def __init__(self, app: ASGIApp, tracer: Tracer) -> None:
        self._app = app
        self._tracer = tracer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or "traceparent" not in (headers := Headers(scope=scope)):
            await self._app(scope, receive, send)
            return

        async def send_noting_status(message: Message) -> None:
            if message["type"] == "http.response.start":
                span.set_attribute("http.response.status_code", message["status"])
                if message["status"] >= 500:
                    mark_failed(span, message["status"])
            await send(message)

        attributes = {"http.request.method": scope["method"], "url.scheme": scope["scheme"]}
        attributes["url.path"] = scope["path"][:200]
        with self._tracer.span("other", attributes, "SERVER", parent=headers) as span:
            try:
                await self._app(scope, receive, send_noting_status)
            finally:  # the route is known only now
                span.update_name(name := route_of(scope))
                span.set_attributes({"http.route": name.rpartition(" ")[2], "opsgym.request_id": REQUEST_ID.get()})
