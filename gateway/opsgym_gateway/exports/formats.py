"""Stored episodes as a file, in parts. Each part reads its own episodes, so none stays in memory between two."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from pydantic_core import to_json
from sqlalchemy import ColumnElement, tuple_

from opsgym import registry
from opsgym.api.history import END_MARK, ExportQuery
from opsgym.choices import HELD_OUT_SPLITS, Format
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym_gateway.exports import spreadsheet, training_sets
from opsgym_gateway.exports.streaming import Parts
from opsgym_storage.batching import batches_by_size
from opsgym_storage.sql.episodes import History
from opsgym_storage.sql.filters import GRADED, IS_FORK, Query, Selection
from opsgym_storage.sql.rows import ERRORED
from opsgym_storage.sql.tables import episodes

_BATCH = 500
_WHOLE_AT_ONCE = 50

Batches = Iterator[Sequence[Any]]


@dataclass(frozen=True)
class Layout:
    media_type: str
    columns: Iterable[Any]
    parts: Callable[[Batches, History, ExportQuery], Parts]
    needs: str | None = None  # for a training set: what it is made from


def _lines(documents: Iterable[Any]) -> Iterator[bytes]:
    for each in documents:
        yield to_json(each)
        yield b"\n"


def _portions(batches: Batches) -> Iterator[list[str]]:
    return ([row.id for row in portion] for rows in batches for portion in batches_by_size(rows, _WHOLE_AT_ONCE))


def _jsonl(batches: Batches, history: History, query: ExportQuery) -> Parts:
    return (_lines(history.whole(ids)) for ids in _portions(batches))


def _csv(batches: Batches, history: History, query: ExportQuery) -> Parts:
    yield [spreadsheet.HEADER]
    yield from map(spreadsheet.lines, batches)


def _sft(batches: Batches, history: History, query: ExportQuery) -> Parts:
    def rows(ids: list[str]) -> Iterator[Json]:
        for record in history.whole(ids):
            yield from training_sets.demonstrations(record, query.actions == "tools")

    return (_lines(rows(ids)) for ids in _portions(batches))


def _dpo(batches: Batches, history: History, query: ExportQuery) -> Parts:
    rivals = training_sets.Rivals()
    for rows in batches:
        rivals.add(rows)
        yield ()  # other exports get their turn while this one looks for pairs
    for pair in rivals.pairs():
        yield _lines(training_sets.preferences(pair, history.get, query.actions == "tools"))


_JSONL = "application/x-ndjson"
_RIVALS = (
    "two episodes of one scenario or fork point with different scores, the better with a valid turn where they part"
)
_LISTING = episodes.c["id", "steps_size", "ended_at", "score", "step_count"]  # the last three are what it sorts by
LAYOUTS: dict[Format, Layout] = {
    "jsonl": Layout(_JSONL, _LISTING, _jsonl),
    "csv": Layout("text/csv; charset=utf-8", episodes.c[spreadsheet.COLUMNS], _csv),
    "sft": Layout(_JSONL, _LISTING, _sft, "an episode with a step"),
    "dpo": Layout(_JSONL, [*episodes.c[training_sets.PAIRING], IS_FORK.label("is_fork")], _dpo, _RIVALS),
}


def export(history: History, selection: Selection, query: ExportQuery, on_no_match: Callable[[], None]) -> Parts:
    """Each part must be read to its end before the next is asked for. A refusal comes before any byte."""
    layout = LAYOUTS[query.format]
    wants_errored = query.with_errored or query.ending == "errored" or any(e.startswith(ERRORED) for e in query.error)
    matching = selection.select(*layout.columns).where(*([] if wants_errored else [GRADED]))
    conditions = _fit_to_train_on(query) if layout.needs else {}
    batches = history.batches(selection, matching.where(*conditions.values()), query.sort, _BATCH, query.limit)
    if not (first := next(batches)):
        on_no_match()
    is_empty = True

    def watched(part: Iterable[bytes]) -> Iterator[bytes]:
        nonlocal is_empty
        for line in part:
            is_empty = False
            yield line

    yield from map(watched, layout.parts(chain([first], batches), history, query))
    if layout.needs and is_empty:  # it would fail later, in a trainer that cannot say why
        reasons = "".join(f" {each}" for each in _why_left_out(history, matching, conditions))
        raise InvalidInput("nothing_to_train_on", f"Nothing to export: {query.format} needs {layout.needs}.{reasons}")
    if query.end_mark:
        yield [END_MARK]


def _fit_to_train_on(query: ExportQuery) -> dict[str, ColumnElement[bool]]:
    """The conditions that a training set adds to the filters, each under the sentence that explains it."""
    installed = [(name, registry.find(name).version) for name in registry.names()]
    reason = (
        "Episodes of another version of an environment stay out, because a chat is written from the installed rules. "
        "Export those as jsonl or csv, or play them again."
    )
    conditions: dict[str, ColumnElement[bool]] = {reason: tuple_(episodes.c.env, episodes.c.version).in_(installed)}
    if not query.split:
        reason = "The test and private splits stay out unless one is named: collect with --split train."
        conditions[reason] = episodes.c.split.not_in(HELD_OUT_SPLITS)
    if (query.agent or query.tag) and not query.setup:
        reason = "A play-only key can give any agent or tag, so its episodes need --setup key:ID."
        conditions[reason] = episodes.c.player.is_(None)
    if query.format == "sft" and query.given().isdisjoint({"success", "min_score", "max_score", "cause"}):
        reason = "Only successes with no invalid step are included, unless --min-score or --success asks for others."
        conditions[reason] = (episodes.c.success & (episodes.c.invalid_steps == 0)) | ~GRADED
    return conditions


def _why_left_out(history: History, matching: Query, conditions: dict[str, ColumnElement[bool]]) -> list[str]:
    return [reason for reason, condition in conditions.items() if history.has_any(matching.where(~condition))]
