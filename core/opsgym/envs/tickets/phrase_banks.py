"""Loads the phrase banks that tickets are written from."""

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

    A wording is "subject | body". The figure appears only inside [brackets], so that a ticket can leave it out.
    """

    topic: Department
    kind: Kind
    about: str
    products: str
    wordings: tuple[str, ...]
    most: int | None = None
    """The largest realistic amount."""
    mild: bool = False
    """The company is not at fault, so the customer makes no threats."""

    @property
    def measure(self) -> Measure | None:
        return _MEASURES.get(self.kind)

    @property
    def title(self) -> str:
        """How the customer record lists an earlier ticket about it."""
        return self.about.removeprefix("the ")


def wordings_for(wordings: Sequence[str], split: Split) -> Sequence[str]:
    """The test split uses every second wording, and the other splits use the rest."""
    return wordings[split == "test" :: 2]


PROBLEMS = {
    name: Problem(topic=topic, **entry)
    for topic in get_args(Department)
    for name, entry in load("tickets", f"problems/{topic}.toml").items()
}
VOICE = load("tickets", "voice.toml")
NAMES = load("tickets", "names.toml")
