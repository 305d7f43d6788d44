"""Local mode: the deployed code, wired together in one process. Each URL that is set swaps only its own part."""

import secrets
import signal
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pydantic import SecretStr

from opsgym.settings import Settings
from opsgym_cli.server import access, run
from opsgym_gateway.app import create_app
from opsgym_gateway.context import GatewayOptions
from opsgym_storage.sql import schema
from opsgym_storage.sql.evaluations import SHARED, Evaluations
from opsgym_worker.maintenance.scheduler import run_maintenance


@contextmanager
def local_stack(
    settings: Settings, listener: socket.socket, serving: GatewayOptions, *, lasting: bool, evaluates: bool = True
) -> Iterator[str]:
    """Run a gateway on `listener` with all that stands behind it, and give its URL.

    Without a broker, an evaluation belongs to the process that took it. A `lasting` process is known by its
    address, which no two can hold at once, so it picks up after a restart. Any other cancels what it leaves.
    """
    url = run.url_of(listener)
    owner = SHARED
    if settings.broker_url is None:
        owner = f"{socket.gethostname()} {url}" if lasting else secrets.token_hex(8)
        settings = settings.model_copy(update={"gateway_url": url, "worker_token": SecretStr(secrets.token_hex(16))})
    database = schema.open_database(settings)
    app = create_app(access.resolve_access_mode(settings, database, listener), database, owner, serving)
    _on_stop_signals(signal.default_int_handler)
    with ExitStack() as parts:
        chores, redis = parts.enter_context(run_maintenance(settings, database, owner, lasting=lasting))
        parts.enter_context(run.serve_in_thread(app, listener, settings))
        if evaluates and owner != SHARED:
            from opsgym_worker import app as worker  # only an evaluation needs Celery loaded

            parts.enter_context(worker.in_background(settings, database, owner, chores, redis))
            if not lasting:
                parts.callback(Evaluations(database, owner).cancel_owned)
        parts.callback(_on_stop_signals, signal.SIG_IGN)  # a second Ctrl-C must not cut the saving short
        yield url


def _on_stop_signals(handler: Any) -> None:
    """Ctrl-C, `kill` and a closed terminal, except where the parent has them ignored, as `nohup` does."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)
