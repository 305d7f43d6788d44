"""Local mode: the gateway, the worker and their stores in one process. Setting a store's URL replaces that store."""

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
    settings: Settings, listener: socket.socket, options: GatewayOptions, *, lasting: bool, evaluates: bool = True
) -> Iterator[str]:
    """Runs a gateway on `listener`, with its stores and a worker, and yields its URL.

    Without a broker, an evaluation belongs to the process that accepted it. A `lasting` process is identified by its
    address, so it resumes its evaluations after a restart. Any other process cancels its evaluations when it exits.
    """
    url = run.url_of(listener)
    owner = SHARED
    if settings.broker_url is None:
        owner = f"{socket.gethostname()} {url}" if lasting else secrets.token_hex(8)
        settings = settings.model_copy(update={"gateway_url": url, "worker_token": SecretStr(secrets.token_hex(16))})
    database = schema.open_database(settings)
    app = create_app(access.resolve_access_mode(settings, database, listener), database, owner, options)
    _on_stop_signals(signal.default_int_handler)
    with ExitStack() as parts:
        scheduler, redis = parts.enter_context(run_maintenance(settings, database, owner, lasting=lasting))
        # Python discards a KeyboardInterrupt raised in some steps of an import, so a signal waits for start-up to end.
        early_signals: list[int] = []
        _on_stop_signals(lambda number, frame: early_signals.append(number))
        parts.enter_context(run.serve_in_thread(app, listener, settings))
        if evaluates and owner != SHARED:
            from opsgym_worker import app as worker  # only an evaluation needs Celery loaded

            parts.enter_context(worker.in_background(settings, database, owner, scheduler, redis))
            if not lasting:
                parts.callback(Evaluations(database, owner).cancel_owned)
        parts.callback(_on_stop_signals, signal.SIG_IGN)  # a second Ctrl-C must not cut the saving short
        _on_stop_signals(signal.default_int_handler)
        if early_signals:
            raise KeyboardInterrupt
        yield url


def _on_stop_signals(handler: Any) -> None:
    """Handles Ctrl-C, `kill` and a closed terminal. A signal that is ignored, as under `nohup`, stays ignored."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)
