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

_LIMIT = 64 << 10
_HEAD_SECONDS = 75  # as long as an idle connection is kept
_LINGER_SECONDS = 2  # closing on unread bytes would reset the connection, and the client would lose the refusal
_PROBLEM = json.dumps(
    {
        "type": "about:blank",
        "title": "Request Header Fields Too Large",
        "status": 431,
        "code": "headers_too_large",
        "detail": f"The URL and the headers must take under {_LIMIT:,} bytes together.",
    }
).encode()
_REFUSAL = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: application/problem+json\r\n"
    b"Content-Length: %d\r\nConnection: close\r\n\r\n%b" % (len(_PROBLEM), _PROBLEM)
)


class HeaderLimitProtocol(HttpToolsProtocol):
    _room = _LIMIT  # for what is read before the parser next gives a piece of a body or a whole request
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait_for_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._wait_for_head()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._stop_waiting()
        super().on_headers_complete()

    def _wait_for_head(self) -> None:
        self._deadline = self._deadline or self.loop.call_later(_HEAD_SECONDS, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def data_received(self, data: bytes) -> None:
        while data and self._room:
            piece, data = data[: self._room], data[self._room :]
            self._room -= len(piece)
            super().data_received(piece)
            if self.transport.is_closing() or self.transport.get_protocol() is not self:  # malformed, or a WebSocket
                return
            if not self._room:
                self.transport.write(_REFUSAL)
                self.loop.call_later(_LINGER_SECONDS, self.transport.close)

    def on_body(self, body: bytes) -> None:
        self._room = _LIMIT
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._room = _LIMIT
        super().on_message_complete()


_RETIRING_SECONDS = 1


class DrainingServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, drain_seconds: float) -> None:
        super().__init__(config)
        self._drain_seconds = drain_seconds

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._drain_seconds:
            await self._drain(sockets or [])
        await super().shutdown(sockets)

    async def _drain(self, listeners: list[socket.socket]) -> None:
        """Refuse new connections, which a proxy then takes elsewhere, and go on serving the open ones."""
        from opsgym_gateway.http.draining import DRAIN

        DRAIN.begun = self.server_state.lame_duck = True
        for server in self.servers:
            server.close()
        for listener in listeners:
            listener.close()
        # Closing a kept-alive connection could cross with its next request, so that one's reply says to close it.
        connections = self.server_state.connections
        for connection in list(connections):
            connection.retire(within=0)
        started = time.monotonic()
        while (waited := time.monotonic() - started) < self._drain_seconds and not self.force_exit:
            await asyncio.sleep(0.05)
            if not connections or (waited > _RETIRING_SECONDS and DRAIN.is_over()):
                return


_BACKLOG = 4096
_FILES = 1 << 17


def bind(host: str, port: int) -> socket.socket:
    """Bind before anything else starts, so that a port in use is one clear line. Port 0 takes any."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Unavailable("cannot_listen", f"Cannot listen on {host}:{port}: {cause}. Try --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """The URL by which this machine reaches the socket."""
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _allow_many_files() -> None:
    """Each connection is a file, and many systems start a process with room for only 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = _FILES if hard == resource.RLIM_INFINITY else min(hard, _FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Uvicorn logs a traceback for a client's text frame that is not UTF-8, though its close code says all."""
    return not str(record.msg).startswith("Invalid UTF-8")


def _server(app: ASGIApp, settings: Settings) -> uvicorn.Server:
    _allow_many_files()
    logging.getLogger("uvicorn.error").addFilter(_is_our_fault)
    config = uvicorn.Config(
        app,
        http=HeaderLimitProtocol,
        log_config=None,
        access_log=False,
        backlog=_BACKLOG,
        timeout_keep_alive=75,  # longer than clients keep a connection, so that none is closed under a request
        timeout_graceful_shutdown=10,
        ws_max_size=4 * settings.max_body_bytes,  # a frame just past the limit is told so, and a vast one is cut off
        ws_ping_interval=45,  # within the minute after which proxies drop a silent connection
        ws_ping_timeout=600,  # a trainer can block its client's event loop for minutes
        ws_per_message_deflate=False,
    )
    return DrainingServer(config, settings.drain_seconds)


def serve(app: ASGIApp, listener: socket.socket, settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C, then finish the requests in hand."""
    with suppress(KeyboardInterrupt):
        _server(app, settings).run([listener])


@contextmanager
def serve_in_thread(app: ASGIApp, listener: socket.socket, settings: Settings) -> Iterator[None]:
    """Serve on a thread for the length of the block."""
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
