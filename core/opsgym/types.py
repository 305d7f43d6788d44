"""The few nouns that environments, agents and the server share."""

import hashlib
from dataclasses import dataclass
from random import Random
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from opsgym.choices import DEFAULT_PROJECT as DEFAULT_PROJECT
from opsgym.choices import Ending as Ending
from opsgym.choices import Split as Split
from opsgym_services.records import Record

Json = dict[str, Any]
Seed = Annotated[int, Field(ge=0, lt=2**53)]  # JavaScript clients round anything larger
Project = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]

DIGITS = 6  # of rewards and scores, so that 0.3 + 0.2 + 1.0 + 0.3 + 0.05 reads 1.85


@dataclass(frozen=True, slots=True)
class Scenario:
    env: str
    task: str
    split: Split
    seed: int

    def rng(self, *purpose: object) -> Random:
        """A generator that depends on all four fields, so neighbouring seeds and splits share nothing."""
        name = "/".join(map(str, (self.env, self.task, self.split, self.seed, *purpose)))
        return Random(int.from_bytes(hashlib.sha256(name.encode()).digest()))


class Grade(TypedDict):
    """`score` is in [0, 1], and null only if the episode errored."""

    score: float | None
    success: bool
    breakdown: dict[str, float]


class Info(TypedDict):
    explanation: str
    reward_breakdown: dict[str, float]
    tool_result: Json | None
    valid: bool


class Progress(Record):
    """What every episode counts, whatever its environment."""

    step_count: int = 0
    last_reward: float = 0.0
    total_reward: float = 0.0
    ending: Ending | None = None
    grade: Grade | None = None
    error: str | None = None

    @property
    def done(self) -> bool:
        return self.ending is not None

    def after(self, reward: float) -> "Progress":
        """One step further, with no ending yet."""
        total = round(self.total_reward + reward, DIGITS)
        return Progress(step_count=self.step_count + 1, last_reward=reward, total_reward=total)
