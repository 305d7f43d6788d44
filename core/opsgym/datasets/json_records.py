"""Reads JSON objects as the rows of a table."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import IO, Any

from opsgym.datasets.tables import Rows, Table, unreadable
from opsgym.types import Json

_FIRST_ITEM, _NEXT_ITEM = re.compile(r"\s*\[\s*"), re.compile(r"\s*(,\s*|\]\s*\Z)")


def json_lines(text: IO[str]) -> Table:
    def records() -> Iterator[tuple[int, Any]]:
        text.seek(0)
        for number, line in enumerate(text, 1):
            if line := line.lstrip("\ufeff").strip():  # joined files have a byte order mark in the middle
                with _json_errors(number, f"Line {number:,}"):
                    record = _DECODER.decode(line)
                yield number, record

    return Table("jsonl", *_from_records(records, "line"), "line")


def json_array(text: IO[str]) -> Table:
    """The items are parsed one at a time, which halves the memory."""

    def records() -> Iterator[tuple[int, Any]]:
        position = 0
        for number in count(1):
            with _json_errors(1, f"Item {number:,}"):
                if not (gap := (_NEXT_ITEM if number > 1 else _FIRST_ITEM).match(whole, position)):
                    raise json.JSONDecodeError("Expecting a comma or the array's end", whole, position)
                if "]" in gap[0]:
                    return
                record, position = _DECODER.raw_decode(whole, gap.end())
            yield number, record

    text.seek(0)
    whole = text.read()
    return Table("json", *_from_records(records, "item"), "item")


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    record: Json = {}
    for key, value in pairs:
        if record.setdefault(key, value) is not value and record[key] != value:
            raise KeyError(key)
    return record


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats)


@contextmanager
def _json_errors(first_line: int, place: str) -> Iterator[None]:
    try:
        yield
    except KeyError as repeat:
        raise unreadable(f"{place} has two values for the key {repeat!s:.80}.") from None
    except json.JSONDecodeError as error:
        detail = f"Line {first_line + error.lineno - 1:,} is not valid JSON: {error.msg}, at column {error.colno}."
        raise unreadable(f"{detail} The file must have one object on each line, or one array of objects.") from None


def _from_records(records: Callable[[], Iterable[tuple[int, Any]]], unit: str) -> tuple[list[str], Rows]:
    """The records are read twice, because a key may first appear in the last of them."""
    columns: Json = {}
    for place, record in records():
        if not isinstance(record, dict):
            raise unreadable(f"{unit.capitalize()} {place:,} is not a JSON object.")
        columns |= flattened(record)
    return list(columns), ((place, list(map(flattened(each).get, columns))) for place, each in records())


def flattened(record: Json) -> Json:
    """Adds each nested field under a name such as `ticket.body`."""
    flat = dict(record)
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": each for inner, each in flattened(value).items()}
    return flat
