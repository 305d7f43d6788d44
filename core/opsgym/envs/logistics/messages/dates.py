"""Finds the dates in a text."""

import re
from datetime import date
from typing import NamedTuple

from opsgym.envs.shared.data import load
from opsgym.envs.shared.prose import whole_words

PHRASES = load("logistics", "phrases.toml")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ORDINALS = {word: number for number, word in enumerate(PHRASES["ordinals"], 1)}
_DAY = [r"[0-3]?[0-9](?:st|nd|rd|th)?", *(word.replace("-", "[ -]") for word in reversed(_ORDINALS))]
_FORMATS = [whole_words(each, PHRASES["parts"] | {"day": _DAY}) for each in PHRASES["dates"].values()]


class Day(NamedTuple):
    """A date as written. It may lack a year or a month, and 4/12 has two readings."""

    year: int | None
    readings: tuple[tuple[int | None, int], ...]
    match: re.Match[str]

    def names(self, *days: date | None) -> bool:
        return any(
            self.year in (None, day.year) and month in (None, day.month) and number == day.day
            for day in days
            if day
            for month, number in self.readings
        )


def days_in(text: str) -> list[Day]:
    """`text` is in lower case. Where two formats overlap, as in "12 April 2026", the earlier match is the date."""
    matches = sorted((match for each in _FORMATS for match in each.finditer(text)), key=re.Match.start)
    days: list[Day] = []
    for match in matches:
        if not days or match.start() >= days[-1].match.end():
            days.append(_day(match))
    return days


def _day(match: re.Match[str]) -> Day:
    parts = match.groupdict()
    year = 2000 + int(parts["year"][-2:]) if parts.get("year") else None
    number = _ORDINALS.get(parts["day"].replace(" ", "-")) or int(parts["day"].rstrip("stndrh"))
    if either := parts.get("either"):
        return Day(year, ((number, int(either)), (int(either), number)), match)
    if month := parts.get("month"):
        return Day(year, ((int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1, number),), match)
    return Day(year, ((None, number),), match)
