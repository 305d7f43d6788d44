"""Loads the phrase banks."""

from collections.abc import Sequence
from typing import Literal, get_args

from opsgym.envs.shared.data_files import load
from opsgym.types import Split
from opsgym_services.records import Department, Record

Kind = Literal["safety", "security", "money", "outage", "overdue", "glitch", "request", "conduct"]
Measure = Literal["amount", "people", "days"]

_MEASURES: dict[Kind, Measure] = {"money": "amount", "outage": "people", "overdue": "days"}


class Problem(Record):
    """One entry of `data/problems/TOPIC.toml`.

    A wording is "subject | body". Only what it has in [brackets] gives the figure, so that a ticket can leave it out.
    """

    topic: Department
    kind: Kind
    about: str
    products: str
    wordings: tuple[str, ...]
    most: int | None = None
    """The largest amount that is believable."""
    mild: bool = False
    """We are not at fault, so nobody makes threats over it."""

    @property
    def measure(self) -> Measure | None:
        return _MEASURES.get(self.kind)

    @property
    def title(self) -> str:
        """How the customer record lists an earlier ticket about it."""
        return self.about.removeprefix("the ")


def wordings_for(wordings: Sequence[str], split: Split) -> Sequence[str]:
    """Every second wording is kept for the test split, which shows no other."""
    return wordings[split == "test" :: 2]


PROBLEMS = {
    name: Problem(topic=topic, **entry)
    for topic in get_args(Department)
    for name, entry in load("tickets", f"problems/{topic}.toml").items()
}
VOICE = load("tickets", "voice.toml")
NAMES = load("tickets", "names.toml")
