"""Postgres's COPY, which costs a fraction of an insert, but fails whole if any row is there already."""

from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from sqlalchemy import JSON, Connection, Table
from sqlalchemy.exc import DBAPIError

from opsgym.types import Json
from opsgym_storage.database import encoded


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
