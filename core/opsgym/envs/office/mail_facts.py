"""For `email_triage`: the kinds of mail, the facts drawn for one mail, and the label that those facts give.

data/mail_frames.toml describes the format of the phrase banks.
"""

import re
from collections.abc import Container, Mapping
from itertools import product
from random import Random
from typing import Literal, NamedTuple

from opsgym.envs.shared.data_files import load
from opsgym.types import Split
from opsgym_services.records import Record
from opsgym_services.ticketing import CATEGORIES, PRIORITIES, Category, Filing

Writer = Literal["customer", "aggrieved", "outsider", "official", "supplier", "colleague", "stranger", "machine"]

_CHOICE = re.compile(r"\[(.*?)\]")


class Wordings(Record):
    seen: tuple[str, ...]
    unseen: tuple[str, ...]

    def pick(self, rng: Random, split: Split, facts: Mapping[str, object]) -> str:
        wording = rng.choice(self.unseen if split == "test" else self.seen)
        return _CHOICE.sub(lambda choice: rng.choice(choice[1].split("|")), wording).format_map(facts)


class MailKind(Wordings):
    name: str
    category: Category
    need: Literal[0, 1, 2, 3] = 0
    voice: Writer = "customer"
    deadline: str | None = None
    weight: int = 1


class Voice(Record):
    openings: Wordings
    closings: Wordings
    asides: Wordings | None = None
    pushy: Wordings | None = None
    mild: Wordings | None = None


class Frames(Record):
    companies: list[str]
    customers: list[str]
    strangers: list[str]
    law_firms: list[str]
    suppliers: dict[str, str]
    voices: dict[str, Voice]
    deadlines: dict[str, Wordings]


FRAMES = Frames(**load("office", "mail_frames.toml"))
KINDS = [
    MailKind(name=name, category=category, **fields)
    for category in CATEGORIES
    for name, fields in load("office", f"mail_{category}.toml").items()
]


Deadline = Literal["near", "far"] | None

# Spam already makes 0 the most common priority, so real mail gets 0 half as often as each other priority.
_WEIGHTS = [1 if priority == 0 else 2 for priority in PRIORITIES]
LABELS: dict[tuple[Category, int], float] = {
    (category, priority): (1 if category == "spam" else _WEIGHTS[priority] / sum(_WEIGHTS)) / len(CATEGORIES)
    for category in CATEGORIES
    for priority in ([0] if category == "spam" else PRIORITIES)
}
"""The probability of each label. Mails are drawn independently, so one answer reveals nothing about the next."""


class MailFacts(NamedTuple):
    kind: MailKind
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
        """Chosen so that a supplier's mail is forged about half of the time."""
        return self.kind.weight * (0.25 if self.forged and self.kind.category != "spam" else 1)

    @property
    def filing(self) -> Filing:
        return Filing(category=self.label[0], priority=self.label[1])


def _possible_facts(kind: MailKind) -> list[MailFacts]:
    """Every realistic combination of facts for this kind of mail."""
    deadlines: list[Deadline] = [None]
    if kind.need or kind.deadline:
        # The most urgent kinds, such as being locked out, would not come with a distant deadline.
        deadlines += ["near"] if kind.need == 3 and not kind.deadline else ["near", "far"]
    if kind.category == "spam":
        forged = [kind.voice != "stranger"]
    else:
        forged = [False, True] if kind.voice == "supplier" else [False]
    accounts = [False, True] if kind.voice in ("customer", "aggrieved") else [False]
    return [MailFacts(kind, *facts) for facts in product(accounts, deadlines, forged)]


_ALL_FACTS = [facts for kind in KINDS for facts in _possible_facts(kind)]
_BY_LABEL = {label: [facts for facts in _ALL_FACTS if facts.label == label] for label in LABELS}


def draw_mail_facts(rng: Random, used: Container[str]) -> MailFacts:
    """Draws facts whose kind is not named in `used`, unless the drawn label has no other kind."""
    [label] = rng.choices(list(LABELS), list(LABELS.values()))
    candidates = [facts for facts in _BY_LABEL[label] if facts.kind.name not in used] or _BY_LABEL[label]
    return rng.choices(candidates, [facts.weight for facts in candidates])[0]
