"""Finds the header of a table, and the columns that the user named."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opsgym.api.datasets import FileFormat
from opsgym.datasets.cells import folded, one_line, text_of
from opsgym.errors import InvalidInput

HEAD_ROWS = 50  # the header is looked for in this many rows
_NAMES_SHOWN = 40

Rows = Iterator[tuple[int, Sequence[Any]]]  # each row's place in the file, from 1, and its cells


@dataclass(frozen=True)
class Table:
    format: FileFormat
    columns: list[str]
    rows: Rows
    unit: str = "row"  # what a row's place counts
    sheets: list[str] = field(default_factory=list)
    sheet: str | None = None


class Header(NamedTuple):
    """A guess at the header. The greater of two guesses is the better."""

    wanted: int  # how many of the wanted columns it has
    fitting: int  # how many of the first rows are as wide as it is
    place: int
    columns: list[str]


def unreadable(detail: str) -> InvalidInput:
    return InvalidInput("unreadable_file", detail)


def find_header(head: Iterable[tuple[int, Sequence[Any]]], wanted: Sequence[str]) -> Header:
    """The first row with the most wanted names. Titles may come before it, and they have fewer cells than most rows."""
    rows = [(place, [one_line(text_of(cell)) for cell in cells]) for place, cells in head]
    if not (rows := [row for row in rows if any(row[1])]):
        return Header(0, 0, 0, [])
    names, widths = set(map(folded, wanted)), Counter(len(cells) for _, cells in rows)
    filled = Counter(count for _, cells in rows if (count := sum(map(bool, cells))) > 1)
    usual = max(filled, key=filled.__getitem__, default=1)

    def rank(row: tuple[int, list[str]]) -> tuple[int, bool]:
        return len(names & set(map(folded, row[1]))), sum(map(bool, row[1])) >= usual

    place, columns = best = max(rows, key=rank)
    return Header(rank(best)[0], widths[len(columns)] if len(columns) > 1 else 0, place, columns)


def index_of(name: str, columns: Sequence[str]) -> int:
    """Case and spaces matter only where they tell two columns apart."""
    alike = [index for index, each in enumerate(columns) if folded(each) == folded(name)]
    found = [index for index in alike if columns[index] == name] or alike
    if len(found) > 1:
        places = " and ".join(str(index + 1) for index in found[:2])
        raise InvalidInput("duplicate_column", f"Columns {places} are both named {name!r}. Rename one.")
    if not found:
        names = [each[:80] for each in columns if each][:_NAMES_SHOWN]
        detail = f"The file has no column {name!r}. Its columns are {', '.join(map(repr, names))}."
        raise InvalidInput("unknown_column", detail, names)
    return found[0]
