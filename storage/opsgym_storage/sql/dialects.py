"""The few functions that Postgres and SQLite spell differently."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Select, TableValuedAlias, bindparam, true
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class _Elements(FunctionElement[Any]):
    name = "json_array_elements_text"
    inherit_cache = True


class _Entries(FunctionElement[Any]):
    name = "json_each_text"
    inherit_cache = True


@compiles(_Elements)
@compiles(_Entries)
def _spell(function: _Elements | _Entries, compiler: SQLCompiler, **settings: Any) -> str:
    name = "json_each" if compiler.dialect.name == "sqlite" else function.name
    return f"{name}({compiler.process(function.clauses, **settings)})"


class UtcDay(FunctionElement[str]):
    """A time's date, as 2026-03-01."""

    inherit_cache = True


@compiles(UtcDay)
def _spell_day(function: UtcDay, compiler: SQLCompiler, **settings: Any) -> str:
    time = compiler.process(function.clauses, **settings)
    return f"date({time})" if compiler.dialect.name == "sqlite" else f"to_char({time} AT TIME ZONE 'UTC', 'YYYY-MM-DD')"


def elements(array: ColumnElement[Any]) -> TableValuedAlias:
    return _Elements(array).table_valued("value")


def entries(mapping: ColumnElement[Any]) -> TableValuedAlias:
    return _Entries(mapping).table_valued("key", "value")


def among(column: ColumnElement[int], numbers: Iterable[int]) -> ColumnElement[bool]:
    """Writes the numbers into the statement, because thousands of parameters are slow, and SQLite limits them."""
    return column.in_(bindparam(None, sorted(numbers), expanding=True, literal_execute=True))


def join_each(
    statement: Select[*tuple[Any, ...]], rows: TableValuedAlias, *, keep_empty: bool = False
) -> Select[*tuple[Any, ...]]:
    """Repeats each row of the statement for each of its `elements` or `entries`."""
    return statement.select_from(statement.get_final_froms()[0].join(rows, true(), isouter=keep_empty))
