"""A JSON column as rows, which Postgres and SQLite spell differently."""

from typing import Any

from sqlalchemy import ColumnElement, TableValuedAlias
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


def elements(array: ColumnElement[Any]) -> TableValuedAlias:
    return _Elements(array).table_valued("value")


def entries(mapping: ColumnElement[Any]) -> TableValuedAlias:
    return _Entries(mapping).table_valued("key", "value")
