"""Stored episodes as a file, made a batch at a time so that memory does not grow with it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from pydantic_core import to_json

from opsgym.wire.choices import Format
from opsgym.wire.episodes import EpisodeRecord
from opsgym.wire.history import END_MARK, ExportQuery
from opsgym_gateway import spreadsheet
from opsgym_gateway.names import check_names
from opsgym_storage.history import History, columns_of, fields_of
from opsgym_storage.selection import GRADED, Selection
from opsgym_storage.tables import episodes
from opsgym_storage.traits import ERRORED

_CHUNK = 1 << 18


@dataclass(frozen=True)
class Layout:
    media_type: str
    columns: Iterable[Any]
    batch: int  # rows to read at once
    lines: Callable[[Iterator[Any]], Iterator[bytes]]


def _jsonl(rows: Iterator[Any]) -> Iterator[bytes]:
    return (to_json(EpisodeRecord(**fields_of(row))) + b"\n" for row in rows)


LAYOUTS: dict[Format, Layout] = {
    "jsonl": Layout("application/x-ndjson", columns_of(EpisodeRecord), 50, _jsonl),
    "csv": Layout("text/csv; charset=utf-8", episodes.c[spreadsheet.COLUMNS], 500, spreadsheet.lines),
}


def export(history: History, project: str, query: ExportQuery) -> Iterator[bytes]:
    """The first batch is read now, while a fault can still be answered as a problem."""
    layout, selection = LAYOUTS[query.format], Selection(project, query)
    statement = selection.select(*layout.columns)
    if not (query.with_errored or query.ending == "errored" or any(each.startswith(ERRORED) for each in query.error)):
        statement = statement.where(GRADED)
    batches = history.batches(selection, statement, query.sort, layout.batch)
    if not (first := next(batches)):
        check_names(history, project, query)
    rows = islice(chain(first, chain.from_iterable(batches)), query.limit)
    return _chunks(chain(layout.lines(rows), [END_MARK] if query.end_mark else []))


def _chunks(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Each chunk costs a trip to a thread and back."""
    chunk = bytearray()
    for line in lines:
        chunk += line
        if len(chunk) >= _CHUNK:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
