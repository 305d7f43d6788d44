"""API keys in SQL. Only a key's hash is kept, so it is shown once, when it is made.

In Postgres each row has a `stamp`: the transaction that wrote it, and the server's timeline. Restoring a dump writes
the row in another transaction, and a point-in-time recovery or a failover starts another timeline. So a row whose stamp
no longer matches may be older than a revocation.
"""

import hashlib
import secrets
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import Field, PositiveInt
from sqlalchemy import Connection, Row, Text, cast, column, func, insert, null, select, text, update
from sqlalchemy.exc import DBAPIError

from opsgym.errors import NotFound
from opsgym.types import DEFAULT_PROJECT, Project
from opsgym_services.records import Record
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.tables import keys

REFRESH_SECONDS = 0.5  # how often a gateway reads the keys again

_TIMELINE = text("SELECT CASE WHEN pg_is_in_recovery() THEN '' ELSE left(pg_walfile_name(pg_current_wal_lsn()), 8) END")


class NewKey(Record):
    name: str = Field("", max_length=200)
    project: Project = DEFAULT_PROJECT
    play_only: bool = False
    rate_limit: PositiveInt | None = Field(None, le=10**6, description="Requests a second, across all gateways.")


class Key(NewKey):
    id: str
    digest: str
    created_at: datetime
    revoked_at: datetime | None = None
    waiting: bool = False  # it was restored from a backup, and may have been revoked after that backup


class StoredKeys(NamedTuple):
    keys: list[Key]  # oldest first, including revoked keys
    restored: set[str]  # the ids of keys whose stamp does not match
    unstamped: set[str]  # the ids of keys with no stamp, because they are in SQLite or from release 0.1.0


def digest_of(secret: str) -> str:
    """A key is 192 random bits, so it needs no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._has_timeline = not database.is_sqlite

    def create(self, request: NewKey) -> tuple[Key, str]:
        """Returns the key's record and its secret. The secret includes the id, so its holder can identify it."""
        key_id = secrets.token_hex(6)
        secret = f"opsgym_{key_id}_{secrets.token_hex(24)}"
        key = Key(**dict(request), id=key_id, digest=digest_of(secret), created_at=datetime.now(UTC))
        stamp = self._stamp()
        with self._database.begin() as connection:
            connection.execute(insert(keys).values(**key.model_dump(exclude={"waiting"}), stamp=stamp))
        return key, secret

    def read(self) -> StoredKeys:
        writer = null() if self._database.is_sqlite else cast(column("xmin"), Text)
        with self._database.begin() as connection:
            timeline = self._timeline(connection)
            rows = connection.execute(select(keys, writer.label("writer")).order_by("created_at", "id")).all()
        restored = {row.id for row in rows if row.stamp and not _matches(row.stamp, row.writer, timeline)}
        return StoredKeys(list(map(_key, rows)), restored, {row.id for row in rows if not row.stamp})

    def confirm(self, ids: Collection[str]) -> None:
        """Record that these keys' rows are up to date."""
        if ids and (stamp := self._stamp()) is not None:
            with self._database.begin() as connection:
                connection.execute(update(keys).where(keys.c.id.in_(ids)).values(stamp=stamp))

    def revoke(self, id_or_secret: str, at: datetime | None = None) -> Key:
        this = (keys.c.id == id_or_secret) | (keys.c.digest == digest_of(id_or_secret))
        statement = (
            update(keys).where(this).values(revoked_at=func.coalesce(keys.c.revoked_at, at or datetime.now(UTC)))
        )
        with self._database.begin() as connection:
            row = connection.execute(statement.returning(keys)).first()
        if row is None:
            raise unknown_key()
        return _key(row)

    def _stamp(self) -> Any:
        """The timeline is read in a transaction of its own, since a write after a savepoint gets another id."""
        if self._database.is_sqlite:
            return None
        with self._database.begin() as connection:
            return cast(func.txid_current() % 2**32, Text) + f"/{self._timeline(connection)}"

    def _timeline(self, connection: Connection) -> str:
        """The server's timeline. It is empty on a standby, and on a managed Postgres that forbids the query."""
        if self._has_timeline:
            try:
                with connection.begin_nested():
                    return str(connection.scalar(_TIMELINE))
            except DBAPIError as error:
                if error.connection_invalidated:
                    raise
                self._has_timeline = False
        return ""


def unknown_key() -> NotFound:
    return NotFound("unknown_key", "There is no such key. `opsgym keys list` shows their ids.")


def _key(row: Row[Any]) -> Key:
    return Key(**{name: value for name, value in row._asdict().items() if name in Key.model_fields})


def _matches(stamp: str, writer: str, timeline: str) -> bool:
    stamped_writer, _, stamped_timeline = stamp.partition("/")
    return stamped_writer == writer and (stamped_timeline == timeline or not (stamped_timeline and timeline))
