"""Prints text, tables and numbers. Text from users and models is always shown as plain text."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

from pydantic import BaseModel
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table

from opsgym.statistics import Interval
from opsgym.types import DIGITS

ResultT = TypeVar("ResultT", bound=BaseModel)

# Escape sequences in a model's reply must not reach the terminal.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_GAP = 3  # between two columns. The edges take one less
_console = Console(markup=False, emoji=False, highlight=False, width=1000)


def plain(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "", style: str | None = None) -> None:
    _console.print(plain(text), style=style, soft_wrap=True)


def table(left: list[str], right: list[str], rows: Iterable[Iterable[str]]) -> None:
    """Nothing is cut off. On too narrow a terminal it comes in several parts, which each repeat the first column."""
    names, cells = [*left, *right], [list(map(plain, row)) for row in rows]
    widths = [max(map(cell_len, column)) + _GAP for column in zip(names, *cells, strict=True)]
    for places in _parts(widths, shutil.get_terminal_size().columns if sys.stdout.isatty() else _console.width):
        columns = (Column(names[each], justify="left" if each < len(left) else "right") for each in places)
        grid = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
        for row in cells:
            grid.add_row(*(row[each] for each in places))
        _console.print(grid)


def _parts(widths: list[int], room: int) -> list[list[int]]:
    parts = [[0]]
    for place in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[each] for each in (*parts[-1], place)) > room + 1:
            parts.append([0])
        parts[-1].append(place)
    return parts


def show_or_dump(result: ResultT, show: Callable[[ResultT], None], as_json: bool) -> None:
    """For people, or as the API gives it."""
    if as_json:
        print(result.model_dump_json())
    else:
        show(result)


def show_cursor(cursor: str | None) -> None:
    if cursor:
        say(f"For more, add --cursor {cursor}")


def _places(value: float, least: int) -> int:
    """Enough that what is short of perfect does not read as 1, nor what is above nothing as 0."""
    gap = round(min(abs(value), 1 - abs(value)), DIGITS)
    return next(places for places in range(least, DIGITS + 1) if gap <= 0 or gap >= float(f"1e-{places}"))


def number(value: float | None, places: int = 3) -> str:
    return "-" if value is None else f"{value:,.{_places(value, places)}f}"


def signed(value: float, places: int = 3) -> str:
    return f"{value:+,.{_places(value, places)}f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.{_places(share, 2) - 2}%}"


def whole(count: int | None) -> str:
    return "-" if count is None else f"{count:,}"


def score_range(interval: Interval | None) -> str:
    return " to ".join(number(each, 2) for each in interval) if interval else "-"


def percent_range(interval: Interval | None) -> str:
    return " to ".join(map(percent, interval)) if interval else "-"


def signed_range(interval: Interval) -> str:
    return " to ".join(map(signed, interval))
