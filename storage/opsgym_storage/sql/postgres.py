"""Opens Postgres connections, each with a watchdog that tells a slow statement from a server that has hung.

No timeout can do that. `statement_timeout` needs a running server, the kernel of a frozen server still answers TCP
keepalives, and a fixed deadline here would cut off a long query or migration.
"""

import socket
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.pool import ConnectionPoolEntry

ConnectionTimeout = psycopg.errors.ConnectionTimeout

_POLL_SECONDS = 0.5
_POLLS_BEFORE_PROBE = 4
# The URL can override each. The last four detect, in about 20 s, that the server's host is gone.
_TIMEOUTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}


def connect(dialect: object, record: object, arguments: Any, parameters: dict[str, Any]) -> psycopg.Connection:
    """For SQLAlchemy's `do_connect` event."""
    parameters = {"application_name": "opsgym"} | _TIMEOUTS | parameters
    if "," in parameters.get("host", ""):  # of several hosts, the first that answers may be a standby
        parameters.setdefault("target_session_attrs", "read-write")
    open_connection = partial(psycopg.connect, *arguments, **parameters)
    connection: psycopg.Connection = open_connection()
    # The watchdog has its own descriptor, because the connection's number may be reused once that is closed.
    duplicate = socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM)
    watched = weakref.ref(connection), duplicate, open_connection
    threading.Thread(target=_watch, args=watched, name="postgres-watchdog", daemon=True).start()
    return connection


def set_up(stall_seconds: float, connection: psycopg.Connection, record: object) -> None:
    """For SQLAlchemy's `connect` event."""
    # A process that hangs inside a transaction would keep its row locks, and block every other worker.
    connection.execute(f"SET idle_in_transaction_session_timeout = {round(stall_seconds * 1000)}")
    # By default, a dead host's connections would count against max_connections for two hours.
    connection.execute("SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3")
    # Compiling a statement takes longer than it saves, and one plan cannot suit both a rare value and a common one.
    connection.execute("SET jit = off; SET plan_cache_mode = force_custom_plan")
    # An episode is deleted from Redis after its commit, so that commit must be on disk. Stricter settings stay.
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
    )
    connection.commit()


def replace_if_read_only(connection: psycopg.Connection, record: ConnectionPoolEntry, proxy: object) -> None:
    """For SQLAlchemy's `checkout` event. After a failover, only a new connection reaches the new primary.

    A new connection is used even if it is read-only, so reads go on meanwhile.
    """
    reported = map(connection.info.parameter_status, ("default_transaction_read_only", "in_hot_standby"))
    if record.info.get("used") and "on" in reported:
        raise DisconnectionError("The connection is read-only.")
    record.info["used"] = True


def _watch(
    reference: weakref.ref[psycopg.Connection], duplicate: socket.socket, probe: Callable[[], psycopg.Connection]
) -> None:
    """Shut the socket down if a statement is overdue and a new connection times out. The statement then raises."""

    def status() -> TransactionStatus:
        connection = reference()
        return connection.info.transaction_status if connection else TransactionStatus.UNKNOWN

    with duplicate:
        busy_polls = 0
        while (now := status()) != TransactionStatus.UNKNOWN:  # the status of a closed connection
            busy_polls = busy_polls + 1 if now == TransactionStatus.ACTIVE else 0
            if busy_polls > _POLLS_BEFORE_PROBE:
                busy_polls = 0
                if _times_out(probe) and status() == TransactionStatus.ACTIVE:
                    with suppress(OSError):  # the peer may have closed it already
                        duplicate.shutdown(socket.SHUT_RDWR)
            time.sleep(_POLL_SECONDS)


def _times_out(probe: Callable[[], psycopg.Connection]) -> bool:
    """A refusal, as for too many connections, shows that the server is running."""
    try:
        probe().close()
    except psycopg.OperationalError as error:
        return isinstance(error, ConnectionTimeout)
    return False
