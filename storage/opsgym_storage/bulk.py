"""Writes many rows at once. A row is a tuple in the order of its table's columns, with each JSON value encoded."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import JSON, Connection, Table
from sqlalchemy.exc import DBAPIError

from opsgym.types import Json

Packed = tuple[Any, ...]


def _encoded(value: Any) -> bytes:
    return value if isinstance(value, bytes) else to_json(value)


class Packer:
    def __init__(self, table: Table) -> None:
        self.table = table
        self._columns = [(column.name, isinstance(column.type, JSON)) for column in table.c]

    def pack(self, row: Json) -> Packed:
        return tuple([_encoded(row[name]) if is_json else row[name] for name, is_json in self._columns])

    def unpack(self, row: Packed) -> Json:
        pairs = zip(self._columns, row, strict=True)
        return {name: from_json(value) if is_json else value for (name, is_json), value in pairs}

    def copy(self, connection: Connection, rows: Sequence[Packed]) -> None:
        """Postgres's COPY, which costs a fraction of an insert, but fails whole if any row is there already."""
        import psycopg  # local mode never loads it

        names = ", ".join(f'"{name}"' for name, _ in self._columns)
        statement = f"COPY {self.table.name} ({names}) FROM STDIN (FORMAT BINARY)"
        # In binary, `json` is just its bytes.
        types = [
            "bytea" if isinstance(column.type, JSON) else column.type.compile(connection.dialect).lower()
            for column in self.table.c
        ]
        driver: Any = connection.connection.driver_connection
        try:
            with driver.cursor() as cursor, cursor.copy(statement) as stream:
                stream.set_types(types)
                for row in rows:
                    stream.write_row(row)
        except psycopg.Error as error:
            raise DBAPIError.instance(statement, None, error, psycopg.Error) from error
