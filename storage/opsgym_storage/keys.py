"""API keys in SQL. Only a key's hash is kept, so it is shown once, when it is made."""

import hashlib
import secrets
from datetime import UTC, datetime

from pydantic import Field, PositiveInt
from sqlalchemy import func, insert, select, update

from opsgym.errors import NotFound
from opsgym.types import DEFAULT_PROJECT, Project
from opsgym_services.records import Record
from opsgym_storage.database import Database
from opsgym_storage.tables import keys

REFRESH_SECONDS = 0.5  # how often a gateway reads the keys again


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


def digest_of(secret: str) -> str:
    """A key is 192 random bits, so it needs no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, request: NewKey) -> tuple[Key, str]:
        """The key's record and its secret, which starts with its id so that a holder can tell which it is."""
        key_id = secrets.token_hex(6)
        secret = f"opsgym_{key_id}_{secrets.token_hex(24)}"
        key = Key(**dict(request), id=key_id, digest=digest_of(secret), created_at=datetime.now(UTC))
        with self._database.begin() as connection:
            connection.execute(insert(keys).values(dict(key)))
        return key, secret

    def all(self) -> list[Key]:
        """Oldest first, the revoked ones too."""
        with self._database.begin() as connection:
            return [Key(**row._asdict()) for row in connection.execute(select(keys).order_by("created_at", "id"))]

    def revoke(self, id_or_secret: str) -> Key:
        this = (keys.c.id == id_or_secret) | (keys.c.digest == digest_of(id_or_secret))
        statement = update(keys).where(this).values(revoked_at=func.coalesce(keys.c.revoked_at, datetime.now(UTC)))
        with self._database.begin() as connection:
            row = connection.execute(statement.returning(keys)).first()
        if row is None:
            raise NotFound("unknown_key", "There is no such key. `opsgym keys list` shows their ids.")
        return Key(**row._asdict())
