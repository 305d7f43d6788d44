"""Stored episodes as a file, made a batch at a time so that memory does not grow with it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NoReturn

from pydantic_core import to_json
from sqlalchemy import tuple_

from opsgym import registry
from opsgym.choices import Format
from opsgym.errors import InvalidInput
from opsgym.wire.history import END_MARK, ExportQuery
from opsgym_gateway import spreadsheet, training_sets
from opsgym_gateway.names import check_names
from opsgym_storage.history import History
from opsgym_storage.selection import GRADED, Selection
from opsgym_storage.tables import episodes
from opsgym_storage.traits import ERRORED

_BATCH = 500
_CHUNK = 1 << 18


@dataclass(frozen=True)
class Layout:
    media_type: str
    columns: Iterable[Any]
    lines: Callable[[Iterator[Any], History, ExportQuery], Iterator[bytes]]
    needs: str | None = None  # for a training set: what it is made from


def _lines(documents: Iterable[Any]) -> Iterator[bytes]:
    return (to_json(each) + b"\n" for each in documents)


def _sft(rows: Iterator[Any], history: History, query: ExportQuery) -> Iterator[bytes]:
    for record in history.whole(rows):
        yield from _lines(training_sets.demonstrations(record, query.actions == "tools"))


def _dpo(rows: Iterator[Any], history: History, query: ExportQuery) -> Iterator[bytes]:
    for pair in training_sets.pairs(rows):
        yield from _lines(training_sets.preferences(pair, history.get, query.actions == "tools"))


_JSONL = "application/x-ndjson"
_RIVALS = "two episodes of one scenario or fork point with different scores"
_LISTING = episodes.c["id", "steps_size", "ended_at", "score", "step_count"]  # the last three are what it sorts by
LAYOUTS: dict[Format, Layout] = {
    "jsonl": Layout(_JSONL, _LISTING, lambda rows, history, _: _lines(history.whole(rows))),
    "csv": Layout("text/csv; charset=utf-8", episodes.c[spreadsheet.COLUMNS], lambda rows, *_: spreadsheet.lines(rows)),
    "sft": Layout(_JSONL, _LISTING, _sft, "an episode with a step"),
    "dpo": Layout(_JSONL, episodes.c[training_sets.PAIRING], _dpo, _RIVALS),
}


def export(history: History, project: str, query: ExportQuery) -> Iterator[bytes]:
    """The first batch is read now, while a fault can still be answered as a problem."""
    layout, selection = LAYOUTS[query.format], Selection(project, query)
    statement = selection.select(*layout.columns)
    if not (query.with_errored or query.ending == "errored" or any(each.startswith(ERRORED) for each in query.error)):
        statement = statement.where(GRADED)
    if layout.needs:
        # A chat is written by the installed rules, which would misdescribe an episode of another version.
        installed = [(name, registry.find(name).version) for name in registry.names()]
        statement = statement.where(tuple_(episodes.c.env, episodes.c.version).in_(installed))
        statement = statement if query.split else statement.where(episodes.c.split != "test")
    batches = history.batches(selection, statement, query.sort, _BATCH)
    if not (first := next(batches)):
        check_names(history, project, query)
    lines = layout.lines(islice(chain(first, chain.from_iterable(batches)), query.limit), history, query)
    if layout.needs:
        lines = chain([next(lines, None) or _refuse(layout.needs, query)], lines)
    return _chunks(chain(lines, [END_MARK] if query.end_mark else []))


def _refuse(needs: str, query: ExportQuery) -> NoReturn:
    """An empty training set would fail later, in a trainer that cannot say why."""
    hint = "" if query.split else " The test split stays out unless it is named: collect with --split train."
    raise InvalidInput("nothing_to_train_on", f"Nothing to export: {query.format} needs {needs}.{hint}")


def _chunks(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Each chunk costs a trip to a thread and back."""
    chunk = bytearray()
    for line in lines:
        chunk += line
        if len(chunk) >= _CHUNK:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
