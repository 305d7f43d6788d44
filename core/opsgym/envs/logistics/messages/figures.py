"""Finds the dates and amounts in a message, and leaves a numbered mark in place of each."""

import re
from datetime import date
from typing import NamedTuple

from .patterns import WORDING, expand

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# The look-behinds keep a match from starting inside an id or a number.
SPELLINGS = {
    name: re.compile(r"(?<![\w#@$])(?<![a-z]-)(?<![0-9][.,:/])" + expand(source))
    for name, source in WORDING["figures"].items()
}
MONEY = SPELLINGS.pop("money")
MONTH = re.compile("|".join(MONTHS))
NUMBER = re.compile(expand("%number%"))
DIGITS = re.compile("[0-9]+")
DECIMAL_COMMA = re.compile(r",(?=[0-9]{1,2}$)")


class Day(NamedTuple):
    """A date as written. It may lack a year, and 4/12 has two readings."""

    year: int | None
    readings: tuple[tuple[int, int], ...]

    def names(self, day: date | None) -> bool:
        return day is not None and self.year in (None, day.year) and (day.month, day.day) in self.readings

    def precedes(self, day: date) -> bool:
        return min((self.year or day.year, *each) for each in self.readings) < (day.year, day.month, day.day)


def mark_dates(text: str) -> tuple[str, list[Day]]:
    days: list[Day] = []

    def mark(match: re.Match[str]) -> str:
        first = len(days)
        days.extend(_days(match.groupdict()))
        return " or ".join(f" \0@{index} " for index in range(first, len(days)))

    spelt_out = ("reversed", "named") if MONTH.search(text) else ()
    for name in ("iso", *spelt_out, "numeric"):
        text = SPELLINGS[name].sub(mark, text)
    return text, days


def mark_amounts(text: str) -> tuple[str, list[int]]:
    """The amounts are in cents."""
    amounts: list[int] = []

    def mark(match: re.Match[str]) -> str:
        number = DECIMAL_COMMA.sub(".", NUMBER.findall(match[0])[0])
        amounts.append(round(float(number.replace(",", "")) * 100))
        return f" \0${len(amounts) - 1} "

    return MONEY.sub(mark, text), amounts


def _days(parts: dict[str, str]) -> list[Day]:
    year = 2000 + int(parts["year"][-2:]) if parts["year"] else None
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["second"])
        return [Day(year, ((first, second), (second, first)))]
    month = int(parts["month"]) if parts["month"].isdigit() else MONTHS.index(parts["month"][:3]) + 1
    return [Day(year, ((month, int(day)),)) for day in DIGITS.findall(parts["days"])]
