"""The requests and responses for evaluations and judgings."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field

from opsgym.api.episodes import Label, NewEpisode, Tags
from opsgym.api.scores import Summary
from opsgym.api.verdicts import JudgingSummary
from opsgym.choices import Status as Status
from opsgym.types import Json, Seed, Split
from opsgym_services.records import Record

ACTIVE: tuple[Status, ...] = ("queued", "running")
EVERY_ENV = "all"

Count = Annotated[int, Field(ge=1, lt=2**53)]


class Sampling(Record):
    """Sampling parameters. Those that are given override the configured model's."""

    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    reasoning_effort: Label | None = None


class Caps(Record):
    """Spending limits. Once one is reached, no further request goes to a model, and the evaluation is cancelled."""

    token_cap: Count | None = None
    cost_cap: float | None = Field(None, gt=0)


class External(Record):
    """An agent that runs on its caller's side. These fields are the caller's word, and are all part of its setup."""

    program: Label | None = Field(None, description="The program's name.")
    digest: Label | None = Field(None, description="Any text that changes when the agent does, such as a commit.")
    models: dict[Label, Label] = Field({}, max_length=32, description="For each agent that is a model, its name.")
    visitor: bool = Field(False, description="Set by the server, if a caller with no key submitted it.")


class NewEvaluation(Caps):
    env: str | list[str] = Field(description='An environment, a list of them, or "all".')
    tasks: list[str] = Field([], description="Each as `task` or `env/task`. Every task if omitted.")
    agent: Label | dict[Label, Label] = Field(
        description="A built-in policy or a configured model, or one for each role. With `external`, any name."
    )
    episodes: Count = Field(20, description="Scenarios for each task, with seeds counted up from `seed`.")
    trials: Count = Field(1, description="Repeats of each scenario.")
    dataset: Label | None = Field(
        None, description="`NAME` or `NAME@VERSION`. Its rows are the scenarios: all, unless `episodes` is given."
    )
    split: Split = "test"
    seed: Seed = 0
    options: Json = Field({}, description="Like `config`.")
    config: Json = Field({}, description="Keyed by environment name, unless `env` is a single name.")
    system_prompt: str | None = Field(None, description="It goes before the rules, or around `{rules}`.")
    sampling: Sampling = Sampling()
    tags: Tags = Field([], description="Given to each episode.")
    external: External | None = Field(None, description="If set, no worker plays it, and the caller claims its trials.")

    @property
    def label(self) -> str:
        """The `agent` of its episodes."""
        return self.agent if isinstance(self.agent, str) else ",".join(map("=".join, self.agent.items()))

    @property
    def agents(self) -> list[str]:
        return [self.agent] if isinstance(self.agent, str) else list(self.agent.values())


class StopReason(Record):
    """Why an evaluation is cancelled. It is kept as the evaluation's error."""

    error: str | None = None
    error_code: Label = "cancelled_by_caller"


class EvaluationTask(Record):
    """One task of an evaluation, with the full config and options that it is played with."""

    name: str = Field(description="Its key in the summary.")
    env: str
    task: str
    version: int
    config: Json
    options: Json
    secret_id: str | None = Field(None, description="In the private split, the id of the split secret.")


class Counts(BaseModel):
    """The number of trials in each state. The last four add up to `total`."""

    total: int
    queued: int
    running: int
    completed: int
    errored: int


class Spent(BaseModel):
    """What counts against the caps: all usage that models have reported, in unfinished and retried trials too."""

    tokens: int | None = Field(description="Null until some are reported, as is `cost`.")
    cost: float | None


class Slowdown(BaseModel):
    """How requests to a model are being throttled after a 429."""

    wait_seconds: float
    concurrency: int


class EvaluationBrief(NewEvaluation):
    id: str
    models: dict[str, str] = Field(description="For each agent that is a model, its name at its endpoint.")
    status: Status
    error: str | None
    error_code: str | None = Field(None, description="Set with `error`, such as `token_cap_reached`.")
    counts: Counts
    spent: Spent
    created_at: datetime
    ended_at: datetime | None


class Evaluation(EvaluationBrief):
    plan: list[EvaluationTask]
    summary: Summary
    slowed: dict[str, Slowdown] = {}


class EvaluationFilter(Record):
    agent: str | None = None
    status: Status | None = None
    limit: int = Field(20, ge=1)
    cursor: str | None = None


class EvaluationPage(BaseModel):
    items: list[EvaluationBrief]
    next_cursor: str | None


class NewJudging(Caps):
    model: Label = Field(description="The judge: a configured model.")
    rubric: str | None = Field(None, description="How to rate tone, relevance and honesty. A default one if omitted.")
    sampling: Sampling = Sampling()


class Judging(Caps, JudgingSummary):
    """One judge's run over the episodes of one evaluation."""

    evaluation: str
    split: Split
    model: str = Field(description="The judge's name at its endpoint.")
    rubric_text: str
    sampling: Sampling
    spent: Spent
    created_at: datetime
    ended_at: datetime | None


class OpenTrial(NewEpisode):
    """A worker's request to start a trial's episode, or to take it over."""

    project: str
    evaluation: str
    trial: int
    version: int
    secret_id: str | None = None
    previous: str | None = Field(description="An errored episode of this trial, whose steps are kept.")
