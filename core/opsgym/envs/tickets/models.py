"""A case: a ticket, its customer, and the hidden facts and phrase banks that both were written from."""

from collections.abc import Sequence
from typing import Literal, get_args

from opsgym import Record
from opsgym.envs.shared.data_files import load
from opsgym.types import Split
from opsgym_services.records import Customer, Department, Ticket, Tier, Urgency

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


# A stance is what the customer threatens or demands. A ground is a reason to escalate. A remedy is the next step.
Stance = Literal["legal", "manager", "leaving"]
Ground = Literal["safety", "security", "legal", "amount", "repeat", "leaving"]
Remedy = Literal["refund", "review", "engineer", "chase", "unplug", "security", "details"]


class Facts(Record):
    problem_id: str
    figure: float = 0
    """The problem's size: an amount of money, a number of people or a number of days."""
    withheld: bool = False
    """The ticket leaves the figure out."""
    stance: Stance | None = None
    tier: Tier = "standard"
    account_age_days: int = 0
    unresolved: int = 0
    """Earlier tickets about the same problem that are still unresolved."""

    @property
    def problem(self) -> Problem:
        return PROBLEMS[self.problem_id]

    @property
    def missing(self) -> Measure | None:
        return self.problem.measure if self.withheld else None


class Labels(Record):
    """The right answers that the support policy gives for some facts."""

    urgency: Urgency
    department: Department
    grounds: tuple[Ground, ...]
    remedy: Remedy

    @property
    def escalate(self) -> bool:
        return bool(self.grounds)


class Case(Record):
    """An agent may be shown only `ticket` and `customer`."""

    ticket: Ticket
    customer: Customer
    facts: Facts
    wording: int
    follow_up: str | None
    """What the customer says if asked for the missing figure."""
