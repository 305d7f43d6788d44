"""The basic types that environments, agents and the server share."""

import hashlib
from dataclasses import dataclass, field
from functools import lru_cache
from random import Random
from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from opsgym.choices import DEFAULT_PROJECT as DEFAULT_PROJECT
from opsgym.choices import Ending as Ending
from opsgym.choices import Split as Split
from opsgym_services.records import Record

Json = dict[str, Any]
Seed = Annotated[int, Field(ge=0, lt=2**53)]  # JavaScript clients round anything larger
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
Project = Annotated[str, Field(pattern=NAME_PATTERN)]

DIGITS = 6  # of rewards and scores, so that 0.3 + 0.2 + 1.0 + 0.3 + 0.05 reads 1.85


class DatasetRow(Record):
    number: int = Field(description="Its place among the file's rows, from 1, not counting headers and blank rows.")
    text: str
    context: dict[str, str]
    labels: dict[str, str]


@dataclass(frozen=True, slots=True)
class Scenario:
    env: str
    task: str
    split: Split
    seed: int
    key: str | None = field(default=None, repr=False)
    """Set only in the private split. It is derived from the installation's secret."""
    row: DatasetRow | None = field(default=None, repr=False, hash=False)
    """Set only in the `dataset` task."""

    def rng(self, *purpose: object) -> Random:
        """A generator that depends on every field, so neighbouring seeds and splits share nothing."""
        name = f"{self.env}/{self.task}/{self.split}/{self.seed}"
        for part in (self.key, *purpose) if self.key else purpose:
            name += f"/{part!s}"
        return Random(int.from_bytes(hashlib.sha256(name.encode()).digest()))


class Cause(TypedDict):
    """One reason why an episode did not score 1."""

    code: str
    """Stable, so that episodes can be grouped by it."""
    step: int | None
    """Where it happened, or null for something that was never done."""
    message: str
    lost: float
    """How much of the score it cost."""


class Grade(TypedDict):
    """`score` is in [0, 1], and null only if the episode errored. The losses of any `causes` sum to 1 - score."""

    score: float | None
    success: bool
    breakdown: dict[str, float]
    causes: NotRequired[list[Cause]]


class Info(TypedDict):
    explanation: str
    reward_breakdown: dict[str, float]
    tool_result: Json | None
    valid: bool


# Where an episode's error came from. The history lists an errored episode under `errored:CODE`.
ErrorCode = Literal["endpoint", "worker", "stopped", "server", "environment", "grader", "caller"]


class Progress(Record):
    """An episode's counters and ending, which are the same in every environment."""

    step_count: int = 0
    last_reward: float = 0.0
    total_reward: float = 0.0
    settlement: float = Field(0.0, description="The part of `total_reward` that was added when the episode ended.")
    ending: Ending | None = None
    grade: Grade | None = None
    error: str | None = None
    error_code: ErrorCode | None = Field(None, description="Where the error came from. An errored episode has one.")

    @property
    def done(self) -> bool:
        return self.ending is not None

    def after(self, reward: float) -> "Progress":
        """One step further, with no ending yet."""
        return _after(self.step_count, self.total_reward, reward)


@lru_cache(4096)  # Most episodes pass through the same few values, and with no grade a `Progress` is wholly immutable.
def _after(step_count: int, total: float, reward: float) -> Progress:
    return Progress(step_count=step_count + 1, last_reward=reward, total_reward=round(total + reward, DIGITS))
