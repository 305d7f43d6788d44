"""The patterns that find phrases and dates in a message, built from data/phrases.toml and the catalogue."""

import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from opsgym.envs.shared.data_files import load
from opsgym.envs.shared.prose_checks import WORDS, Patterns, WordPattern
from opsgym_services.inventory import places

PHRASES = load("logistics", "phrases.toml")
CITIES = {spelling.strip(): name for spelling, name in places.SPELLINGS.items()}

_CATALOGUE = load("logistics", "catalogue.toml")
SITES: dict[str, str] = {
    name.lower(): site for site, city in _CATALOGUE["warehouses"].items() for name in (site, city.partition(",")[0])
}
"""Each warehouse's id, by that id and by its city."""

PARTS: dict[str, Patterns] = {
    **WORDS["parts"],
    **PHRASES["parts"],
    "not_yet": WORDS["not_yet"],
    "refund_made": WORDS["refund_made"],
    "city": [re.escape(each) for each in (*CITIES, *PHRASES["other_cities"])],
    "carrier": [each.split()[0].lower() for each in _CATALOGUE["carriers"]],
    "product": ["(?:{} )?{}s?".format(*name.split()) for name, *_ in _CATALOGUE["products"].values()],
    "site": list(SITES),
}


def phrase(patterns: Patterns) -> WordPattern:
    return WordPattern(patterns, PARTS)


def count(word: str) -> int:
    """The number that a match of %count% stands for."""
    return int(word) if word.isdigit() else int(WORDS["numbers"]["one" if word == "a" else word])


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ORDINALS = {word: number for number, word in enumerate(PHRASES["ordinals"], 1)}
_DAY = [r"[0-3]?[0-9](?:st|nd|rd|th)?", *(word.replace("-", "[ -]") for word in reversed(_ORDINALS))]
_FOREIGN_MONTHS = {name: int(number) for number, names in PHRASES["foreign_months"].items() for name in names}
_DATE_PARTS = PARTS | {"day": _DAY, "foreign_month": list(_FOREIGN_MONTHS)}
_FORMATS = [WordPattern(each, _DATE_PARTS) for each in PHRASES["dates"].values()]
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1, "overmorrow": 2}

RELATIVE_DAY = phrase(PHRASES["spoken_day"])


class Day(NamedTuple):
    """A date as written. It may lack a year or a month, and 4/12 has two readings."""

    year: int | None
    readings: tuple[tuple[int | None, int], ...]
    match: re.Match[str]

    def is_any_of(self, *days: date | None) -> bool:
        return any(
            self.year in (None, day.year) and month in (None, day.month) and number == day.day
            for day in days
            if day
            for month, number in self.readings
        )


@lru_cache(2)  # the checks of one message ask several times about each of its two forms
def days_in(text: str) -> tuple[Day, ...]:
    """The dates in lower-case `text`. Where two formats overlap, as in "12 April 2026", the earlier match wins."""
    matches = sorted((match for each in _FORMATS for match in each.regex.finditer(text)), key=re.Match.start)
    days: list[Day] = []
    for match in matches:
        if not days or match.start() >= days[-1].match.end():
            days.append(_day(match))
    return tuple(days)


def _day(match: re.Match[str]) -> Day:
    parts = match.groupdict()
    year = 2000 + int(parts["year"][-2:]) if parts.get("year") else None
    number = _ORDINALS.get(parts["day"].replace(" ", "-")) or int(parts["day"].rstrip("stndrh"))
    if either := parts.get("either"):
        return Day(year, ((number, int(either)), (int(either), number)), match)
    if month := parts.get("month"):
        return Day(year, ((_month(month), number),), match)
    return Day(year, ((None, number),), match)


def _month(written: str) -> int:
    return int(written) if written.isdigit() else _FOREIGN_MONTHS.get(written) or _MONTHS.index(written[:3]) + 1


def days_from(today: date, relative: re.Match[str]) -> range:
    """The days, counted from today, that a match of `RELATIVE_DAY` can mean.

    A weekday may be in any week from two weeks ago to the next.
    """
    if relative["weekday"]:
        ahead = (_WEEKDAYS.index(relative["weekday"]) - today.weekday()) % 7
        return range(ahead - 14, ahead + 8, 7)
    if relative["next_week"]:
        return range(6 - today.weekday(), 14 - today.weekday())
    if length := relative["ahead"] or relative["ago"]:
        number, unit = length.split()
        days = count(number) * (-1 if relative["ago"] else 1)
        if unit.startswith("week"):
            return range(7 * days - 3, 7 * days + 4)
        days = days // 24 if unit == "hours" else days
    else:
        days = next(days for name, days in _DAYS_FROM_TODAY.items() if relative[name])
    return range(days, days + 1)
