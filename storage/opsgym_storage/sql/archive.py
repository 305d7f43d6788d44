"""Writes finished episodes to SQL."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from operator import itemgetter
from typing import Any

from sqlalchemy import JSON, Connection, Table, select
from sqlalchemy.exc import DBAPIError, IntegrityError

from opsgym.types import Json
from opsgym_storage.sql import trials
from opsgym_storage.sql.database import Database, encoded
from opsgym_storage.sql.filters import marks_of
from opsgym_storage.sql.rows import setup_digest
from opsgym_storage.sql.tables import episodes, evaluations, identity, marks


def copy(connection: Connection, table: Table, rows: Iterable[Json]) -> None:
    """Into a table of two columns or more."""
    import psycopg  # local mode never loads it
    from psycopg.adapt import PyFormat

    names = ", ".join(f'"{column.name}"' for column in table.c)
    statement = f"COPY {table.name} ({names}) FROM STDIN (FORMAT BINARY)"
    documents = [place for place, column in enumerate(table.c) if isinstance(column.type, JSON)]
    # In binary, `json` is just its bytes.
    types = [column.type.compile(connection.dialect).lower().replace("json", "bytea") for column in table.c]
    driver: Any = connection.connection.driver_connection
    try:
        with driver.cursor() as cursor:
            # Chosen by the name of its type, `bytea` would get a dumper that is written in Python.
            cursor.adapters.register_dumper(None, cursor.adapters.get_dumper(bytes, PyFormat.BINARY))
            with cursor.copy(statement) as stream:
                stream.set_types(types)
                for values in map(list, map(itemgetter(*table.c.keys()), rows)):
                    for place in documents:
                        values[place] = encoded(values[place])
                    stream.write_row(values)
    except psycopg.Error as error:
        raise DBAPIError.instance(statement, None, error, psycopg.Error) from error


class Archive:
    def __init__(self, database: Database) -> None:
        self._database = database

    def identity(self) -> str:
        with self._database.begin() as connection:
            return str(connection.execute(select(identity.c.id)).scalar_one())

    def holds(self, episode_ids: list[str]) -> set[str]:
        with self._database.begin() as connection:
            return set(connection.scalars(select(episodes.c.id).where(episodes.c.id.in_(episode_ids))))

    def add(self, rows: Iterable[Json]) -> None:
        """Store episodes, once each. A trial is done exactly when its episode is stored."""
        setup_of = cache(self._setup)
        batch = [row | {"setup": setup_of(row["evaluation"], row["player"])} for row in rows]
        if not self._database.is_sqlite:
            with suppress(IntegrityError):  # some were stored by an archiver that then died
                self._write(copy, batch)
                return
        self._write(self._insert_new, batch)

    def _write(self, write: Callable[[Connection, Table, list[Json]], None], batch: list[Json]) -> None:
        indexed = [mark for row in batch for mark in marks_of(row)]
        with self._database.begin() as connection:
            for table, rows in ((episodes, batch), (marks, indexed)):
                if rows:
                    write(connection, table, rows)
            trials.finish(connection, batch)

    def _insert_new(self, connection: Connection, table: Table, rows: list[Json]) -> None:
        connection.execute(self._database.insert_new(table), rows)

    def _setup(self, evaluation_id: str | None, player: str | None) -> str | None:
        """A play-only key can give any `agent`, so each such key is a setup of its own."""
        if evaluation_id is None:
            return player and f"key:{player}"
        statement = select(*evaluations.c["request", "models"]).where(evaluations.c.id == evaluation_id)
        with self._database.begin() as connection:
            row = connection.execute(statement).first()
        return setup_digest(row.request, row.models) if row else None
