"""Serves an ASGI app with uvicorn: binds the port, limits request headers and drains before stopping."""

import asyncio
import json
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from opsgym.errors import Unavailable
from opsgym.settings import Settings
from opsgym_cli.server.fast_frames import FastTextProtocol
from opsgym_services import tracing

_MAX_HEADER_BYTES = 64 << 10
_HEADER_TIMEOUT_SECONDS = 75  # as long as an idle connection is kept
_LINGER_SECONDS = 2  # closing with unread bytes would reset the connection before the client reads the 431
_PROBLEM = json.dumps(
    {
        "type": "about:blank",
        "title": "Request Header Fields Too Large",
        "status": 431,
        "code": "headers_too_large",
        "detail": f"The URL and the headers must take under {_MAX_HEADER_BYTES:,} bytes together.",
    }
).encode()
_HEADERS_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: application/problem+json\r\n"
    b"Content-Length: %d\r\nConnection: close\r\n\r\n%b" % (len(_PROBLEM), _PROBLEM)
)


class HeaderLimitProtocol(HttpToolsProtocol):
    """Limits the size of a request's URL and headers, and the wait for them. Uvicorn's protocol limits neither."""

    _bytes_left = _MAX_HEADER_BYTES  # reset whenever the parser yields part of a body, or a whole request
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_header_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_header_timer()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._start_header_timer()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._cancel_header_timer()
        super().on_headers_complete()

    def _start_header_timer(self) -> None:
        self._deadline = self._deadline or self.loop.call_later(_HEADER_TIMEOUT_SECONDS, self.transport.close)

    def _cancel_header_timer(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def data_received(self, data: bytes) -> None:
        while data and self._bytes_left:
            piece, data = data[: self._bytes_left], data[self._bytes_left :]
            self._bytes_left -= len(piece)
            super().data_received(piece)
            if self.transport.is_closing() or self.transport.get_protocol() is not self:  # malformed, or a WebSocket
                return
            if not self._bytes_left:
                self.transport.write(_HEADERS_TOO_LARGE)
                self.loop.call_later(_LINGER_SECONDS, self.transport.close)

    def on_body(self, body: bytes) -> None:
        self._bytes_left = _MAX_HEADER_BYTES
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._bytes_left = _MAX_HEADER_BYTES
        super().on_message_complete()


_MIN_DRAIN_SECONDS = 1


class DrainingServer(uvicorn.Server):
    """Before it stops, it refuses new connections and waits for the episodes on its sockets.

    Uvicorn's `timeout_lame_duck` does not fit: it keeps accepting connections, and always waits its full time.
    """

    def __init__(self, config: uvicorn.Config, drain_seconds: float) -> None:
        super().__init__(config)
        self._drain_seconds = drain_seconds

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._drain_seconds:
            await self._drain(sockets or [])
        await super().shutdown(sockets)
        if threading.current_thread() is threading.main_thread():  # uvicorn next raises SIGTERM again
            tracing.flush()

    async def _drain(self, listeners: list[socket.socket]) -> None:
        from opsgym_gateway.http.draining import DRAIN

        DRAIN.begun = self.server_state.lame_duck = True
        for server in self.servers:
            server.close()
        for listener in listeners:
            listener.close()
        # Closing an idle connection could race with its next request, so its next reply closes it instead.
        connections = self.server_state.connections
        for connection in list(connections):
            connection.retire(within=0)
        started = time.monotonic()
        while (waited := time.monotonic() - started) < self._drain_seconds and not self.force_exit:
            await asyncio.sleep(0.05)
            if not connections or (waited > _MIN_DRAIN_SECONDS and DRAIN.is_over()):
                return


_BACKLOG = 4096
_MAX_OPEN_FILES = 1 << 17


def bind(host: str, port: int) -> socket.socket:
    """Call this before starting anything else, so that a port in use gives one clear error."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Unavailable("cannot_listen", f"Cannot listen on {host}:{port}: {cause}. Try --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """Returns the URL by which this machine reaches the socket."""
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def raise_open_file_limit() -> None:
    """Each connection takes a file descriptor, and many systems allow only 1,024 by default."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = _MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MAX_OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Uvicorn logs a traceback for a client's text frame that is not UTF-8, which is no server error."""
    return not str(record.msg).startswith("Invalid UTF-8")


def _server(app: ASGIApp, settings: Settings) -> uvicorn.Server:
    raise_open_file_limit()
    logging.getLogger("uvicorn.error").addFilter(_is_worth_logging)
    config = uvicorn.Config(
        app,
        http=HeaderLimitProtocol,
        ws=FastTextProtocol,
        log_config=None,
        access_log=False,
        backlog=_BACKLOG,
        timeout_keep_alive=75,  # longer than clients keep a connection, so that none closes during a request
        timeout_graceful_shutdown=10,
        ws_max_size=4 * settings.max_body_bytes,  # an oversized frame gets an error, and a huge one is cut off
        ws_ping_interval=45,  # proxies often drop a connection that is silent for a minute
        ws_ping_timeout=600,  # a trainer can block its client's event loop for minutes
        ws_per_message_deflate=False,
    )
    return DrainingServer(config, settings.drain_seconds)


def serve(app: ASGIApp, listener: socket.socket, settings: Settings) -> None:
    """Serves until SIGTERM or Ctrl-C, and then finishes the requests in progress."""
    with suppress(KeyboardInterrupt):
        _server(app, settings).run([listener])


@contextmanager
def serve_in_thread(app: ASGIApp, listener: socket.socket, settings: Settings) -> Iterator[None]:
    """Serves on a thread until the block ends."""
    server = _server(app, settings)
    thread = threading.Thread(target=server.run, args=([listener],), name="gateway", daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise Unavailable("cannot_start", "The gateway did not start.")
            time.sleep(0.005)
        yield
    finally:
        server.should_exit = True
        thread.join()
