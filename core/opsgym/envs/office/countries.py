"""The countries that customers live in, and how people there write names, numbers and dates."""

from random import Random
from typing import Literal

from opsgym import Record
from opsgym.envs.shared.data_files import load

# strftime is not used, because its names depend on the process's locale.
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


class Country(Record):
    name: str
    code: str
    trunk: str
    order: Literal["dmy", "mdy", "ymd"]
    separators: list[str]
    numbers: list[str]
    styles: list[str]
    months: list[str] = MONTHS
    first_names: list[str]
    last_names: list[str]

    def person(self, rng: Random) -> tuple[str, str]:
        return rng.choice(self.first_names), rng.choice(self.last_names)

    def number(self, rng: Random) -> list[str]:
        """The groups of digits of a fictional number, without the trunk prefix."""
        return "".join(str(rng.randrange(10)) if each == "#" else each for each in rng.choice(self.numbers)).split()


COUNTRIES = {code: Country(**fields) for code, fields in load("office", "countries.toml").items()}
