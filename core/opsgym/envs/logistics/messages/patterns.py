"""Loads the phrase files and compiles their patterns."""

import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

Source = str | list[str]


def load(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))


WORDING = load("wording.toml")


def expand(source: Source) -> str:
    """One group of all the alternatives, with each %part% written out."""
    joined = source if isinstance(source, str) else "|".join(source)
    return "(?:" + re.sub(r"%(\w+)%", lambda part: expand(WORDING["parts"][part[1]]), joined) + ")"


def phrase(source: Source, *, last: bool = False) -> re.Pattern[str]:
    """Matches whole words and the space before them. With `last`, only at the end of the text."""
    return re.compile(f" {expand(source)}(?= {'$' if last else ''})")


def labelled(sources: Mapping[str, Source]) -> re.Pattern[str]:
    """Matches any of the phrases, and names which in `lastgroup`."""
    return phrase([f"(?P<{name}>{expand(source)})" for name, source in sources.items()])


def last_label(pattern: re.Pattern[str], text: str) -> str | None:
    matches = list(pattern.finditer(text))
    return matches[-1].lastgroup if matches else None
