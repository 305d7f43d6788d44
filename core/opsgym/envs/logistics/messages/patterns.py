"""Compiles the patterns of the phrase files."""

import re
from collections.abc import Mapping

from opsgym.envs.shared.data import load

Source = str | list[str]


WORDING = load("logistics", "wording.toml")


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
