"""The phrase banks, typed. `data/mail_frames.toml` describes their format."""

import re
from collections.abc import Mapping
from random import Random
from typing import Literal

from opsgym.envs.shared.data_files import load
from opsgym.types import Split
from opsgym_services.records import Record
from opsgym_services.ticketing import CATEGORIES, Category

Writer = Literal["customer", "aggrieved", "outsider", "official", "supplier", "colleague", "stranger", "machine"]

_CHOICE = re.compile(r"\[(.*?)\]")


class Wordings(Record):
    seen: tuple[str, ...]
    unseen: tuple[str, ...]

    def pick(self, rng: Random, split: Split, facts: Mapping[str, object]) -> str:
        wording = rng.choice(self.unseen if split == "test" else self.seen)
        return _CHOICE.sub(lambda choice: rng.choice(choice[1].split("|")), wording).format_map(facts)


class Kind(Wordings):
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
    Kind(name=name, category=category, **fields)
    for category in CATEGORIES
    for name, fields in load("office", f"mail_{category}.toml").items()
]
