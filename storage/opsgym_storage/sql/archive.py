"""Writes finished episodes to SQL. COPY, large batches and unparsed observations halve its CPU."""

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
from opsgym_storage.sql.rows import PLAYER_SETUP, setup_digest
from opsgym_storage.sql.tables import episodes, evaluations, identity, marks


def copy(connection: Connection, table: Table, rows: Iterable[Json]) -> None:
    """Insert rows with Postgres's binary COPY. The table must have at least two columns."""
    import psycopg  # local mode never loads it
    from psycopg.adapt import PyFormat

    names = ", ".join(f'"{column.name}"' for column in table.c)
    statement = f"COPY {table.name} ({names}) FROM STDIN (FORMAT BINARY)"
    documents = [index for index, column in enumerate(table.c) if isinstance(column.type, JSON)]
    # The binary form of `json` is its text, so it can be sent as `bytea`.
    types = [column.type.compile(connection.dialect).lower().replace("json", "bytea") for column in table.c]
    driver: Any = connection.connection.driver_connection
    try:
        with driver.cursor() as cursor:
            # The default dumper for `bytea` is written in Python. This registers the faster one for `bytes`.
            cursor.adapters.register_dumper(None, cursor.adapters.get_dumper(bytes, PyFormat.BINARY))
            with cursor.copy(statement) as stream:
                stream.set_types(types)
                for values in map(list, map(itemgetter(*table.c.keys()), rows)):
                    for index in documents:
                        values[index] = encoded(values[index])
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
        """Store these episodes, skipping any that are already stored, and mark their trials done."""
        setup_of = cache(self._setup)
        batch = [row | {"setup": setup_of(row["evaluation"], row["player"])} for row in rows]
        batch.sort(key=itemgetter("id"))  # so that two archivers with the same episodes cannot deadlock
        if not self._database.is_sqlite:
            with suppress(IntegrityError):  # an archiver stored some of them and then died
                self._write(copy, batch)
                return
        self._write(lambda connection, table, rows: connection.execute(self._database.insert_new(table), rows), batch)

    def _write(self, write: Callable[[Connection, Table, list[Json]], object], batch: list[Json]) -> None:
        indexed = [mark for row in batch for mark in marks_of(row)]
        with self._database.begin() as connection:
            for table, rows in ((episodes, batch), (marks, indexed)):
                if rows:
                    write(connection, table, rows)
            trials.finish(connection, batch)

    def _setup(self, evaluation_id: str | None, player: str | None) -> str | None:
        """The episode's `setup`. A play-only key can claim any `agent`, so each such key has a setup of its own."""
        if evaluation_id is None:
            return player and PLAYER_SETUP + player
        statement = select(*evaluations.c["request", "models"]).where(evaluations.c.id == evaluation_id)
        with self._database.begin() as connection:
            row = connection.execute(statement).first()
        return setup_digest(row.request, row.models) if row else None
