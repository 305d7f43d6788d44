"""Connections to Postgres, or to SQLite in local mode."""

import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import URL, Connection, Insert, Table, create_engine, event, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from opsgym.errors import Unavailable
from opsgym.settings import Settings

# SQLSTATE classes for which a retry would fail again: a Postgres limit was exceeded, or a trigger raised.
_DATA_ERRORS = ("54", "P0")
_READ_ONLY = "25006"
_MIN_FREE_BYTES = 1 << 20  # bytes by which SQLite's files must be able to grow
# Postgres empties this table's file at each commit, so each insert needs a new block of the disk.
_GROWTH_PROBE = """
    DO $$ BEGIN IF has_database_privilege(current_database(), 'TEMP') THEN
        CREATE TEMP TABLE IF NOT EXISTS write_probe (n integer) ON COMMIT DELETE ROWS;
        INSERT INTO write_probe VALUES (1);
    END IF; END $$
"""
# A snapshot locks no rows, so its client may compute for longer between two statements than a writer may.
_SNAPSHOT = """
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL idle_in_transaction_session_timeout = '5min'
"""
# Postgres applies no timeout while it waits for the rest of a statement, such as the rows of a COPY.
_END_FROZEN = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE (datname, usename, application_name) = (current_database(), session_user, current_setting('application_name'))
        AND state = 'active' AND backend_xid IS NOT NULL AND wait_event IN ('ClientRead', 'ClientWrite')
        AND query_start < now() - make_interval(secs => :seconds)
""")


def _url(settings: Settings) -> URL:
    if settings.database_url:
        url = make_url(settings.database_url)
        return url if url.get_backend_name() == "sqlite" else url.set(drivername="postgresql+psycopg")
    return URL.create("sqlite", database=str(settings.data_folder() / "history.sqlite"))


def _unavailable(cause: str) -> Unavailable:
    return Unavailable("database_unavailable", f"The database is unavailable: {cause}")


def driver_message(error: BaseException | None) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0]


def _sqlstate(error: Exception) -> str:
    return getattr(getattr(error, "orig", None), "sqlstate", None) or ""


def _free_bytes(path: Path) -> int:
    """The bytes by which a SQLite database can grow before the disk, or this process's file size limit, stops it."""
    free = shutil.disk_usage(path.parent).free
    if sys.platform != "win32":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) != resource.RLIM_INFINITY:
            files = (each for each in (path, Path(f"{path}-wal")) if each.exists())
            free = min([free, *(limit - each.stat().st_size for each in files)])
    return free


def encoded(document: Any) -> bytes:
    """The value of a JSON column. Bytes are JSON already."""
    return document if isinstance(document, bytes) else to_json(document)


class Database:
    def __init__(self, settings: Settings) -> None:
        url = _url(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.stall_seconds = max(2, settings.lease_seconds / 3)  # seconds that a transaction may wait for its client
        self._timeout_errors: tuple[type[Exception], ...] = ()
        self._has_hung = False
        self._probing = threading.Lock()
        self.engine = create_engine(
            url,
            connect_args={"timeout": 30} if self.is_sqlite else {},
            pool_pre_ping=not self.is_sqlite,
            hide_parameters=True,
            json_serializer=lambda value: encoded(value).decode(),
            json_deserializer=from_json,
        )
        if not self.is_sqlite:
            from opsgym_storage.sql import postgres  # local mode need not load the driver

            self._timeout_errors = (postgres.ConnectionTimeout,)
            event.listen(self.engine, "do_connect", postgres.connect)
            event.listen(self.engine, "connect", partial(postgres.set_up, self.stall_seconds))
            event.listen(self.engine, "checkout", postgres.replace_if_read_only)

    @contextmanager
    def begin(self) -> Iterator[Connection]:
        """A transaction. Errors caused by the data propagate. All others raise `Unavailable`, and can be retried."""
        try:
            with self._connection() as connection:
                try:
                    with connection.begin():
                        yield connection
                except DBAPIError as error:
                    if _sqlstate(error) == _READ_ONLY:  # a pooler can hide this from `replace_if_read_only`
                        connection.invalidate()
                    raise
        except (DataError, IntegrityError):
            raise
        except (DBAPIError, PoolTimeout) as error:
            if _sqlstate(error).startswith(_DATA_ERRORS):
                raise
            raise _unavailable(driver_message(error)) from error

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A transaction whose statements all read the same state."""
        with self.begin() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else _SNAPSHOT)
            yield connection

    def require_writable(self) -> None:
        """Commit a write that changes no data, or raise `Unavailable`.

        A small write fits in space that the files already have, so this also checks that they can grow.
        """
        with self.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("PRAGMA user_version = 0")
            else:
                # This lock is written to the log like an update, but no other probe waits for it.
                connection.exec_driver_sql("SELECT FROM identity FOR KEY SHARE")
                connection.exec_driver_sql(_GROWTH_PROBE)
        if self.is_sqlite and _free_bytes(Path(self.engine.url.database or "")) < _MIN_FREE_BYTES:
            raise _unavailable("its disk is full, or its files have reached their size limit")

    def _connection(self) -> Connection:
        """While Postgres is hung, only one caller waits for it. The rest fail at once, to keep threads free."""
        is_probe = self._has_hung
        if is_probe and not self._probing.acquire(blocking=False):
            raise _unavailable("it has stopped answering")
        has_hung = False
        try:
            return self.engine.connect()
        except DBAPIError as error:
            has_hung = isinstance(error.orig, self._timeout_errors)
            raise
        finally:
            self._has_hung = has_hung
            if is_probe:
                self._probing.release()

    def end_frozen(self) -> None:
        """Terminate opsgym's sessions whose client froze in the middle of a statement, which frees their locks."""
        with self.begin() as connection:
            connection.execute(_END_FROZEN, {"seconds": self.stall_seconds})

    def insert_new(self, table: Table) -> Insert:
        """An insert that skips rows that already exist."""
        return (sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)).on_conflict_do_nothing()
