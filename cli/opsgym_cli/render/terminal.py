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

_GAP = 3  # the spaces between two columns. The two edges together take one less
_console = Console(markup=False, emoji=False, highlight=False, width=1000)


def plain(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "", style: str | None = None) -> None:
    _console.print(plain(text), style=style, soft_wrap=True)


def print_error(message: str) -> None:
    print(f"Error: {plain(' '.join(map(str.strip, message.splitlines())))}", file=sys.stderr)


def table(left: list[str], right: list[str], rows: Iterable[Iterable[str]]) -> None:
    """Cuts nothing off. A table too wide for the terminal is split, and each part repeats the first column."""
    names, cells = list(map(plain, (*left, *right))), [list(map(plain, row)) for row in rows]
    widths = [max(map(cell_len, column)) + _GAP for column in zip(names, *cells, strict=True)]
    max_width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _console.width
    for indexes in _split_columns(widths, max_width):
        columns = (Column(names[each], justify="left" if each < len(left) else "right") for each in indexes)
        grid = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
        for row in cells:
            grid.add_row(*(row[each] for each in indexes))
        _console.print(grid)


def _split_columns(widths: list[int], max_width: int) -> list[list[int]]:
    parts = [[0]]
    for index in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[each] for each in (*parts[-1], index)) > max_width + 1:
            parts.append([0])
        parts[-1].append(index)
    return parts


def show_or_dump(result: ResultT, show: Callable[[ResultT], None], as_json: bool) -> None:
    """Prints the result with `show`, or as the API's JSON."""
    if as_json:
        print(result.model_dump_json())
    else:
        show(result)


def show_cursor(cursor: str | None) -> None:
    if cursor:
        say(f"For more, add --cursor {cursor}")


def _decimal_places(value: float, least: int) -> int:
    """Returns enough decimal places that a value close to 0 or 1 is not rounded to it."""
    gap = round(min(abs(value), 1 - abs(value)), DIGITS)
    return next(places for places in range(least, DIGITS + 1) if gap <= 0 or gap >= float(f"1e-{places}"))


def number(value: float | None, places: int = 3) -> str:
    return "-" if value is None else f"{value:,.{_decimal_places(value, places)}f}"


def signed(value: float, places: int = 3) -> str:
    return f"{value:+,.{_decimal_places(value, places)}f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.{_decimal_places(share, 2) - 2}%}"


def whole(count: int | None) -> str:
    return "-" if count is None else f"{count:,}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def score_range(interval: Interval | None) -> str:
    return " to ".join(number(each, 2) for each in interval) if interval else "-"


def percent_range(interval: Interval | None) -> str:
    return " to ".join(map(percent, interval)) if interval else "-"


def signed_range(interval: Interval) -> str:
    return " to ".join(map(signed, interval))
