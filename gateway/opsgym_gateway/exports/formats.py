"""Selects the episodes of an export and writes them in its format, in parts that each load only their own episodes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

from pydantic_core import to_json
from sqlalchemy import ColumnElement, tuple_

from opsgym import registry
from opsgym.api.history import END_MARK, ExportQuery
from opsgym.choices import HELD_OUT_SPLITS, Format
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym_gateway.exports import atif, dataset_rows, spreadsheet, training_sets
from opsgym_gateway.exports.streaming import Parts
from opsgym_storage.batching import batches_by_size
from opsgym_storage.sql.episodes import History
from opsgym_storage.sql.filters import GRADED, IS_FORK, Selection
from opsgym_storage.sql.rows import ERRORED
from opsgym_storage.sql.tables import episodes

_ROWS_PER_QUERY = 500
_EPISODES_PER_PART = 50

Batches = Iterator[Sequence[Any]]


@dataclass(frozen=True)
class ExportFormat:
    media_type: str
    columns: Iterable[Any]
    parts: Callable[[Batches, History, ExportQuery], Parts]
    needs: str | None = None  # what a training set is made from, for the error when there is none


def _lines(documents: Iterable[Any]) -> Iterator[bytes]:
    for each in documents:
        yield to_json(each)
        yield b"\n"


def _id_batches(batches: Batches) -> Iterator[list[str]]:
    return ([row.id for row in batch] for rows in batches for batch in batches_by_size(rows, _EPISODES_PER_PART))


def _jsonl(batches: Batches, history: History, query: ExportQuery) -> Parts:
    return (_lines(history.whole(ids)) for ids in _id_batches(batches))


def _csv(batches: Batches, history: History, query: ExportQuery) -> Parts:
    yield [spreadsheet.HEADER]
    yield from map(spreadsheet.lines, batches)


def _rows(batches: Batches, history: History, query: ExportQuery) -> Parts:
    if not (first := next(batches)):
        raise InvalidInput("no_dataset", "The rows format needs episodes on a dataset, and none matches.")
    yield [dataset_rows.HEADER]
    yield from map(dataset_rows.lines, chain([first], batches))


def _parquet(batches: Batches, history: History, query: ExportQuery) -> Parts:
    from opsgym_gateway.exports import parquet  # a gateway that exports none is spared pyarrow's memory

    return parquet.parts(batches)


def _atif(batches: Batches, history: History, query: ExportQuery) -> Parts:
    models_of = lru_cache(64)(history.models_of)
    for rows in batches:
        setups = {row.id: row.setup for row in rows}
        for ids in _id_batches(iter([rows])):
            yield _lines(
                atif.trajectory(each, setups[each.id], models_of(each.evaluation)) for each in history.whole(ids)
            )


def _sft(batches: Batches, history: History, query: ExportQuery) -> Parts:
    def rows(ids: list[str]) -> Iterator[Json]:
        for record in history.whole(ids):
            yield from training_sets.sft_rows(record, query.actions == "tools")

    return (_lines(rows(ids)) for ids in _id_batches(batches))


def _dpo(batches: Batches, history: History, query: ExportQuery) -> Parts:
    finder = training_sets.PairFinder()
    for rows in batches:
        finder.add(rows)
        yield ()  # an empty part lets other exports run while this one looks for pairs
    for pair in finder.pairs():
        yield _lines(training_sets.dpo_rows(pair, history.get, query.actions == "tools"))


_CSV = "text/csv; charset=utf-8"
_JSONL = "application/x-ndjson"
_DPO_NEEDS = (
    "two episodes of one scenario or fork point with different scores, the better with a valid turn where they diverge"
)
_LISTING = episodes.c["id", "steps_size", "ended_at", "score", "step_count"]  # the last three are what it sorts by
FORMATS: dict[Format, ExportFormat] = {
    "jsonl": ExportFormat(_JSONL, _LISTING, _jsonl),
    "csv": ExportFormat(_CSV, episodes.c[spreadsheet.COLUMNS], _csv),
    "parquet": ExportFormat("application/vnd.apache.parquet", episodes.c[spreadsheet.COLUMNS], _parquet),
    "atif": ExportFormat(_JSONL, [*_LISTING, episodes.c.setup], _atif),
    "rows": ExportFormat(_CSV, dataset_rows.COLUMNS, _rows),
    "sft": ExportFormat(_JSONL, _LISTING, _sft, "an episode with a step"),
    "dpo": ExportFormat(_JSONL, [*episodes.c[training_sets.PAIR_COLUMNS], IS_FORK.label("is_fork")], _dpo, _DPO_NEEDS),
}


def export(history: History, selection: Selection, query: ExportQuery, on_no_match: Callable[[], None]) -> Parts:
    """Read each part to its end before taking the next. A bad query raises before the first byte."""
    export_format = FORMATS[query.format]
    wants_errored = query.with_errored or query.ending == "errored" or any(e.startswith(ERRORED) for e in query.error)
    matching = selection.select(*export_format.columns).where(*([] if wants_errored else [GRADED]))
    conditions = _training_conditions(query) if export_format.needs else {}
    batches = history.batches(selection, matching.where(*conditions.values()), query.sort, _ROWS_PER_QUERY, query.limit)
    if not (first := next(batches)):
        on_no_match()
    is_empty = True

    def noting_output(part: Iterable[bytes]) -> Iterator[bytes]:
        nonlocal is_empty
        for line in part:
            is_empty = False
            yield line

    yield from map(noting_output, export_format.parts(chain([first], batches), history, query))
    if export_format.needs and is_empty:  # an empty file would fail later in the trainer, with no explanation
        reasons = "".join(f" {why}" for why, kept in conditions.items() if history.has_any(matching.where(~kept)))
        raise InvalidInput(
            "nothing_to_train_on", f"Nothing to export: {query.format} needs {export_format.needs}.{reasons}"
        )
    if query.end_mark:
        yield [END_MARK]


def _training_conditions(query: ExportQuery) -> dict[str, ColumnElement[bool]]:
    """The conditions that a training set adds to the filters, keyed by their explanations for the user."""
    installed = [(name, registry.find(name).version) for name in registry.names()]
    reason = (
        "Episodes of another version of an environment are left out, because chats use the installed rules. "
        "Export those as jsonl or csv, or play them again."
    )
    conditions: dict[str, ColumnElement[bool]] = {reason: tuple_(episodes.c.env, episodes.c.version).in_(installed)}
    if not query.split:
        reason = "The test and private splits are left out unless one is named: collect with --split train."
        conditions[reason] = episodes.c.split.not_in(HELD_OUT_SPLITS)
    if (query.agent or query.tag) and not query.setup:
        reason = "A play-only key can give any agent or tag, so its episodes need --setup key:ID."
        conditions[reason] = episodes.c.player.is_(None)
    if query.format == "sft" and query.given().isdisjoint({"success", "min_score", "max_score", "cause"}):
        reason = "Only successes with no invalid step are included, unless --min-score or --success asks for others."
        conditions[reason] = (episodes.c.success & (episodes.c.invalid_steps == 0)) | ~GRADED
    return conditions
