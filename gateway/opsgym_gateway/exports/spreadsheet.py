"""Writes episodes as CSV, escaped so that a spreadsheet runs no formula and rounds no number."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from pydantic_core import to_json

from opsgym.api.episodes import TOKEN_KINDS
from opsgym.types import Json

COLUMNS = (
    *("id", "env", "task", "split", "seed", "version", "rules", "agent", "setup", "evaluation", "trial", "label"),
    *("parent", "parent_step", "ending", "score", "success", "step_count", "invalid_steps", "total_reward"),
    *("prompt_tokens", "completion_tokens", "cost", "requests", "seconds", "created_at", "ended_at"),
    *("error", "tags", "tools", "errors", "breakdown", "options", "causes", "settlement", "error_code"),
    *(*TOKEN_KINDS, "cost_source"),
)

# In locales that separate with semicolons, Excel starts a cell at each semicolon and line break, even in quotes.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "]{0,99}[-=+@\uff0d\uff1d\uff0b\uff20])|^(?=\s)""")
_EXACT_BELOW = 10**15  # Excel keeps 15 digits
# Without the byte order mark, Excel reads UTF-8 as the machine's own code page.
HEADER = codecs.BOM_UTF8 + ",".join(COLUMNS).encode() + b"\r\n"


def fields_of(row: Any) -> Json:
    """An errored episode is neither a success nor a failure."""
    return {**row._asdict(), **({"success": None} if row.score is None else {})}


def lines(rows: Iterable[Any]) -> Iterator[bytes]:
    return (line(fields_of(row).values()) for row in rows)


def line(values: Iterable[Any]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, values))
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    match value:
        case str():
            return _FORMULA.sub("'", value)
        case list() | dict():
            return _cell(to_json(value).decode())
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
        case bool():
            return str(value).upper()
        case int() if value >= _EXACT_BELOW:
            return f"'{value}"
    return value
