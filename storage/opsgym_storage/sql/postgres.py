"""Connections that can tell a slow statement from a Postgres that has hung.

No timeout would do. The server's own needs a running server, TCP's is answered by the kernel of a frozen one, and
a fixed one here would cut off a long query or migration.
"""

import time
from typing import Any

import psycopg
from psycopg.abc import RV, PQGen
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.pool import ConnectionPoolEntry

Silence = psycopg.errors.ConnectionTimeout

_QUIET_SECONDS = 2
# The URL may set each otherwise. The last four find out, in about 20 s, that the server's host is gone.
_PATIENCE = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}


def connect(dialect: object, record: object, arguments: Any, parameters: dict[str, Any]) -> psycopg.Connection:
    """For SQLAlchemy's `do_connect` event."""
    parameters = {"application_name": "opsgym"} | _PATIENCE | parameters
    if "," in parameters.get("host", ""):  # of several hosts, the first that answers may be a standby
        parameters.setdefault("target_session_attrs", "read-write")
    connection = _Watched.connect(*arguments, **parameters)
    connection.address = arguments, parameters
    return connection


def set_up(patience: float, connection: psycopg.Connection, record: object) -> None:
    """For SQLAlchemy's `connect` event."""
    # A process that hangs inside a transaction would hold its row locks, and every other worker with them.
    connection.execute(f"SET idle_in_transaction_session_timeout = {round(patience * 1000)}")
    # The connections of a host that has died would take up the server's places for two hours.
    connection.execute("SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3")
    # Compiling a statement takes longer than it saves, and one plan cannot suit both a rare value and a common one.
    connection.execute("SET jit = off; SET plan_cache_mode = force_custom_plan")
    # Redis lets go of an episode once its commit returns, so the commit must be on disk. Stricter settings stay.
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


class _Watched(psycopg.Connection):
    """While a reply is overdue, it checks that the server still answers a new connection."""

    address: tuple[tuple[Any, ...], dict[str, Any]]

    def wait(self, gen: PQGen[RV], *arguments: Any, **options: Any) -> RV:
        try:
            return super().wait(self._watch(gen), *arguments, **options)
        except Silence:
            self.close()
            raise

    def _watch(self, exchange: PQGen[RV]) -> PQGen[RV]:
        """psycopg resumes an exchange ten times a second, with no event if the socket has none."""
        heard = time.monotonic()
        try:
            awaited = next(exchange)
            while True:
                if event := (yield awaited):
                    heard = time.monotonic()
                elif time.monotonic() - heard > _QUIET_SECONDS:
                    self._knock()
                    heard = time.monotonic()
                awaited = exchange.send(event)
        except StopIteration as end:
            result: RV = end.value
            return result

    def _knock(self) -> None:
        arguments, parameters = self.address
        try:
            psycopg.connect(*arguments, **parameters).close()
        except Silence:
            raise
        except psycopg.OperationalError:
            pass  # a refusal, as for too many connections, is an answer too
