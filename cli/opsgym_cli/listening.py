"""Serves an ASGI app on a socket."""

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

from opsgym.errors import Unavailable
from opsgym.settings import Settings
from opsgym_cli.heads import BoundedHeads
from opsgym_cli.stopping import DrainingServer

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
        http=BoundedHeads,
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
def serving(app: ASGIApp, listener: socket.socket, settings: Settings) -> Iterator[None]:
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
