"""Checks a table's rows, and makes a dataset or a preview of them."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from pydantic_core import to_json

from opsgym.api.datasets import ColumnPreview, DatasetContent, NewDataset, Preview
from opsgym.datasets.cells import folded, one_line, text_of
from opsgym.datasets.spellings import Spellings
from opsgym.datasets.tables import Table, index_of
from opsgym.errors import InvalidInput, TooLarge
from opsgym.types import DatasetRow, Split

MAX_ROWS = 200_000
MAX_LABELS = 1000  # in all label columns together. Each is in every prompt
MAX_LABEL_LENGTH = 200

_NO_VALUE = re.compile(r"NaN|#(N/A|NULL!|DIV/0!|VALUE!|REF!|NAME\?|NUM!|SPILL!|CALC!)")
_NOTES_SHOWN = 10
_PREVIEW_ROWS, _PREVIEW_EXAMPLES, _PREVIEW_LENGTH, _PREVIEW_COLUMNS = 1000, 5, 200, 200


@dataclass(frozen=True)
class Limits:
    max_bytes: int
    max_text_length: int


class _Row(NamedTuple):
    """Its texts are UTF-8, because Python takes four bytes for every character of a text that has one emoji."""

    text: bytes
    context: tuple[bytes, ...]
    labels: tuple[str, ...]


def preview(table: Table) -> Preview:
    named = [index for index, name in enumerate(table.columns) if name][:_PREVIEW_COLUMNS]
    texts = (_texts(_picked(cells, named)) for _, cells in _filled_rows(table))
    rows = [[text[:_PREVIEW_LENGTH] for text in row] for row in islice(texts, _PREVIEW_ROWS)]
    if not rows:
        raise _no_rows()
    columns = [
        ColumnPreview(
            name=table.columns[index][:_PREVIEW_LENGTH],
            distinct=len(set(cells) - {""}),
            examples=list(cells[:_PREVIEW_EXAMPLES]),
        )
        for index, cells in zip(named, zip(*rows, strict=True), strict=True)
    ]
    return Preview(format=table.format, sheets=table.sheets, sheet=table.sheet, sampled=len(rows), columns=columns)


def build(table: Table, request: NewDataset, limits: Limits) -> tuple[DatasetContent, Iterator[DatasetRow]]:
    """The dataset, and its rows in the order of their seeds: shuffled, with any held-out rows first."""
    spellings = [Spellings(name) for name in request.label]
    if not (rows := list(_checked_rows(table, request, spellings, limits))):
        raise _no_rows()
    resolved = [each.resolve() for each in spellings]
    policy = text_of(request.policy) or None
    digest = hashlib.sha256(to_json([request.label, request.context, policy, request.holdout]))
    for index, row in enumerate(rows):
        labels = tuple(chosen[label] for (chosen, _), label in zip(resolved, row.labels, strict=True))
        rows[index] = row._replace(labels=labels)
        digest.update(to_json(rows[index]))
    text_hashes = [_hash(folded(row.text.decode())) for row in rows]
    # A row's side depends only on its text, so duplicates share a side, and a row keeps its side in later versions.
    is_train = [request.holdout is not None and each >= request.holdout for each in text_hashes]
    # They are sorted first, so that the order of equally common labels says nothing about any row.
    counts = (Counter(sorted(column)) for column in zip(*(row.labels for row in rows), strict=True))
    content = DatasetContent(
        version="d" + digest.hexdigest()[:11],
        rows=len(rows),
        splits=_splits(len(rows), sum(is_train), request.holdout),
        labels={name: dict(each.most_common()) for name, each in zip(request.label, counts, strict=True)},
        policy=policy,
        notes=_notes([note for _, notes in resolved for note in notes], text_hashes, rows),
        **request.model_dump(include={"text", "context", "holdout"}),
    )
    return content, (
        DatasetRow(
            number=index + 1,
            text=rows[index].text.decode(),
            context=dict(zip(request.context, map(bytes.decode, rows[index].context), strict=True)),
            labels=dict(zip(request.label, rows[index].labels, strict=True)),
        )
        for index in sorted(range(len(rows)), key=lambda index: is_train[index] + _hash(str(index)))
    )


def _checked_rows(table: Table, request: NewDataset, spellings: list[Spellings], limits: Limits) -> Iterator[_Row]:
    if not table.columns:
        raise _no_rows()
    names, inputs = request.columns, 1 + len(request.context)
    indexes, size = [index_of(name, table.columns) for name in names], 0
    _check_distinct([table.columns[index] for index in indexes], inputs)
    rows = _filled_rows(table)
    for count, (number, cells) in enumerate(rows, 1):
        place, picked = f"{table.unit} {number:,}", _picked(cells, indexes)
        texts = _texts(picked[:inputs])
        labels = [_label(cell, name, place) for cell, name in zip(picked[inputs:], request.label, strict=True)]
        for name, index, label in zip(request.label, indexes[inputs:], labels, strict=True):
            if _is_missing(label):
                detail = f"The label {name!r} is {label or 'empty'} at {place}{_also_missing(rows, index)}."
                raise InvalidInput("empty_label", f"{detail} Fill it in, or remove the row.")
        if not any(texts):
            raise InvalidInput("empty_text", f"{request.text!r} is empty at {place}. Fill it in, or remove the row.")
        for name, text in zip(names, texts, strict=False):
            if len(text) > limits.max_text_length:
                detail = f"{name!r} has {len(text):,} characters at {place}; the limit is {limits.max_text_length:,}"
                raise InvalidInput("text_too_long", f"{detail} (max_text_length).")
        for each, label in zip(spellings, labels, strict=True):
            each.add(label, place)
        if sum(len(each.distinct) for each in spellings) > MAX_LABELS:
            detail = f"By {place}, {', '.join(map(repr, request.label))} has over {MAX_LABELS:,} different labels"
            raise InvalidInput("too_many_labels", f"{detail}, which is the limit. Is that the right column?")
        if count > MAX_ROWS:
            raise TooLarge("too_many_rows", f"The file has over {MAX_ROWS:,} rows, which is the limit. Split it.")
        if (size := size + sum(map(len, (*texts, *labels)))) > limits.max_bytes:
            raise TooLarge("file_too_large", f"The rows hold over {limits.max_bytes:,} characters (max_dataset_bytes).")
        yield _Row(texts[0].encode(), tuple(map(str.encode, texts[1:])), tuple(labels))


def _check_distinct(columns: list[str], inputs: int) -> None:
    for index, name in enumerate(columns):
        if name in columns[:index]:
            raise InvalidInput("column_reused", f"{name!r} is named twice. Each column can have only one use.")
        if index >= inputs and (
            outer := next((each for each in columns[:inputs] if name.startswith(f"{each}.")), None)
        ):
            detail = (
                f"The label {name!r} is inside {outer!r}, so the agent would see it. Name the other fields of that."
            )
            raise InvalidInput("column_reused", detail)


def _filled_rows(table: Table) -> Iterator[tuple[int, Sequence[Any]]]:
    """Leaves out blank rows, and the repeats of the header that joining files leaves."""
    header = [folded(name) for name in table.columns if name]
    for number, cells in table.rows:
        filled = [cell for cell in cells if cell is not None and (not isinstance(cell, str) or cell.strip())]
        # The last cell is compared first, since it is usually a short label.
        pairs = zip(reversed(filled), reversed(header), strict=True)
        if filled and not (len(filled) == len(header) and all(folded(str(cell)) == name for cell, name in pairs)):
            yield number, cells


def _picked(cells: Sequence[Any], indexes: list[int]) -> list[Any]:
    return [cells[index] if index < len(cells) else None for index in indexes]


def _texts(cells: list[Any]) -> list[str]:
    return list(map(text_of, cells))


def _label(cell: Any, column: str, place: str) -> str:
    if isinstance(cell, list) and len(cell) <= 1:
        cell = cell[0] if cell else None
    if isinstance(cell, list | dict):
        detail = f"{column!r} holds several values at {place}. A label is one value, such as a field `{column}.NAME`."
        raise InvalidInput("nested_label", detail)
    if len(label := one_line(text_of(cell))) > MAX_LABEL_LENGTH:
        detail = f"The label {column!r} has {len(label):,} characters at {place}; the limit is {MAX_LABEL_LENGTH}."
        raise InvalidInput("label_too_long", f"{detail} Is that the right column?")
    return label


def _is_missing(label: str) -> bool:
    return not label or bool(_NO_VALUE.fullmatch(label))


def _also_missing(rows: Iterator[tuple[int, Sequence[Any]]], index: int) -> str:
    """Counts the later rows with no label, so that the user need not find them by one upload each."""
    cells = (_picked(row, [index])[0] for _, row in islice(rows, MAX_ROWS))
    count = sum(cell == [] or _is_missing(one_line(text_of(cell))) for cell in cells)
    return f", and is missing in {count:,} more after it" if count else ""


def _no_rows() -> InvalidInput:
    return InvalidInput("no_rows", "The file has no rows under a header.")


def _hash(text: str) -> float:
    """A number from 0 up to 1."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) / (1 << 48)


def _splits(rows: int, train: int, holdout: float | None) -> dict[Split, int]:
    if holdout is None:
        return {"train": rows, "test": rows}
    if train in (0, rows):
        detail = f"A holdout of {holdout:g} leaves no {'test' if train else 'train'} row among these {rows:,}."
        raise InvalidInput("empty_split", f"{detail} Change it, or add rows.")
    return {"train": train, "test": rows - train}


def _notes(on_spellings: list[str], text_hashes: list[float], rows: list[_Row]) -> list[str]:
    notes = on_spellings[:_NOTES_SHOWN]
    if rest := on_spellings[_NOTES_SHOWN:]:
        notes.append(f"Spellings that are merged likewise: {len(rest):,} more.")
    if empty := sum(not row.text for row in rows):
        notes.append(f"Rows that have only context, and no text: {empty:,}.")
    if repeats := len(rows) - (texts := len(set(text_hashes))):
        conflicts = len({(each, row.labels) for each, row in zip(text_hashes, rows, strict=True)}) - texts
        with_other_label = f", of which {conflicts:,} with another label" if conflicts else ""
        notes.append(f"Rows that repeat an earlier row's text: {repeats:,}{with_other_label}.")
    return notes
