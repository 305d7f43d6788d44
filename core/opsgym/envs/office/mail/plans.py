"""The facts behind a mail, and the label that the written rule gives them."""

from collections.abc import Container
from itertools import product
from random import Random
from typing import Literal, NamedTuple

from opsgym.envs.office.mail.bank import KINDS, Kind
from opsgym_services.ticketing import CATEGORIES, PRIORITIES, Category, Filing

Deadline = Literal["near", "far"] | None

# Spam already makes 0 the commonest priority, so real mail has it half as often as any other.
_WEIGHTS = [1 if priority == 0 else 2 for priority in PRIORITIES]
LABELS: dict[tuple[Category, int], float] = {
    (category, priority): (1 if category == "spam" else _WEIGHTS[priority] / sum(_WEIGHTS)) / len(CATEGORIES)
    for category in CATEGORIES
    for priority in ([0] if category == "spam" else PRIORITIES)
}
"""The chance of each label. Mails are drawn independently, so no answer says anything about the next."""


class Plan(NamedTuple):
    kind: Kind
    key_account: bool
    deadline: Deadline
    forged: bool

    @property
    def label(self) -> tuple[Category, int]:
        if self.forged or self.kind.category == "spam":
            return "spam", 0
        return self.kind.category, self.kind.need and self.kind.need + self.key_account + (self.deadline == "near")

    @property
    def weight(self) -> float:
        """Set so that a supplier's mail is about as often real as forged."""
        return self.kind.weight * (0.25 if self.forged and self.kind.category != "spam" else 1)

    @property
    def filing(self) -> Filing:
        return Filing(category=self.label[0], priority=self.label[1])


def _plans(kind: Kind) -> list[Plan]:
    """Every believable way to send this kind of mail."""
    deadlines: list[Deadline] = [None]
    if kind.need or kind.deadline:
        # Nobody who is locked out gives us two weeks.
        deadlines += ["near"] if kind.need == 3 and not kind.deadline else ["near", "far"]
    if kind.category == "spam":
        forged = [kind.voice != "stranger"]
    else:
        forged = [False, True] if kind.voice == "supplier" else [False]
    accounts = [False, True] if kind.voice in ("customer", "aggrieved") else [False]
    return [Plan(kind, *facts) for facts in product(accounts, deadlines, forged)]


_PLANS = [plan for kind in KINDS for plan in _plans(kind)]
_BY_LABEL = {label: [plan for plan in _PLANS if plan.label == label] for label in LABELS}


def draw(rng: Random, used: Container[str]) -> Plan:
    """A plan whose kind is not among the names in `used`, unless its label has no other."""
    [label] = rng.choices(list(LABELS), list(LABELS.values()))
    plans = [plan for plan in _BY_LABEL[label] if plan.kind.name not in used] or _BY_LABEL[label]
    return rng.choices(plans, [plan.weight for plan in plans])[0]
