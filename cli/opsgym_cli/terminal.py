"""Prints text and tables. What users and models wrote is shown as plain text."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.table import Column, Table

ResultT = TypeVar("ResultT", bound=BaseModel)

# Escape sequences in a model's reply must not reach the terminal.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_console = Console(markup=False, emoji=False, highlight=False, width=1000)


def plain(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "", style: str | None = None) -> None:
    _console.print(plain(text), style=style, soft_wrap=True)


def table(left: list[str], right: list[str], rows: Iterable[Iterable[str]]) -> None:
    """Printed at its full width, since a cut-off id or score is of no use."""
    grid = Table(*left, *(Column(name, justify="right") for name in right), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        grid.add_row(*map(plain, row))
    _console.print(grid)


def answer(result: ResultT, show: Callable[[ResultT], None], as_json: bool) -> None:
    """For people, or as the API gives it."""
    if as_json:
        print(result.model_dump_json())
    else:
        show(result)


def more(cursor: str | None) -> None:
    if cursor:
        say(f"For more, add --cursor {cursor}")
