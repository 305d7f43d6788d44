"""The documents of the REST API's evaluations."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from opsgym.types import Ending, Json, Seed, Split
from opsgym.wire.episodes import Label, NewEpisode, Usage
from opsgym_services.records import Record

Status = Literal["queued", "running", "completed", "failed", "cancelled"]
ACTIVE: tuple[Status, ...] = ("queued", "running")


class NewEvaluation(Record):
    env: str
    tasks: list[str] = Field([], description="Every task if omitted.")
    agent: Label | dict[Label, Label] = Field(
        description="A built-in policy or a configured model, or one for each role."
    )
    episodes: int = Field(20, ge=1, description="Scenarios for each task, with seeds counted up from `seed`.")
    trials: int = Field(1, ge=1, description="Repeats of each scenario.")
    split: Split = "test"
    seed: Seed = 0
    options: Json = {}
    config: Json = {}

    @property
    def label(self) -> str:
        """The `agent` of its episodes."""
        return self.agent if isinstance(self.agent, str) else ",".join(map("=".join, self.agent.items()))

    @property
    def total(self) -> int:
        return len(self.tasks) * self.episodes * self.trials


class Counts(BaseModel):
    """Trials by where they stand. The last four add up to `total`."""

    total: int
    queued: int
    running: int
    completed: int
    errored: int


class Scores(BaseModel):
    """Errored episodes are counted in `errored`, `endings` and `usage`, and in nothing else."""

    episodes: int
    errored: int
    mean_score: float | None
    success_rate: float | None
    mean_steps: float | None
    breakdown: dict[str, float] = Field(description="The mean of each term, over the grades that have it.")
    endings: dict[Ending, int]
    usage: Usage


class Summary(BaseModel):
    overall: Scores
    tasks: dict[str, Scores]


class Evaluation(NewEvaluation):
    id: str
    version: int
    status: Status
    error: str | None
    counts: Counts
    summary: Summary
    created_at: datetime
    ended_at: datetime | None


class OpenTrial(NewEpisode):
    """A worker's request to start a trial's episode, or to take it over."""

    project: str
    evaluation: str
    trial: int
    version: int
