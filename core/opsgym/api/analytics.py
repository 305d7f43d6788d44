"""The responses for aggregates, failures, leaderboards and deletions."""

from pydantic import BaseModel, Field

from opsgym.api.evaluations import External, Sampling
from opsgym.api.scores import CauseCount, Scores
from opsgym.statistics import Interval
from opsgym.types import Ending, Json, Split


class EnvSpec(BaseModel):
    """The settings from which a rules digest is computed."""

    version: int
    config: Json
    options: Json
    secret_id: str | None = Field(None, description="In the private split, the id of the split secret.")


class Aggregate(BaseModel):
    group: Json = Field(description="Its `env`, `rules`, `split`, `setup` and `fork`, and its value for each of `by`.")
    scores: Scores


class Aggregates(BaseModel):
    items: list[Aggregate]
    rules: dict[str, EnvSpec]


class ErrorCount(BaseModel):
    error: str
    episodes: int = Field(description="How many episodes had this error.")
    failed: int = Field(description="How many of those were graded and did not succeed.")
    example: str = Field(description="One of those episodes: a failed one if there is any.")


class TermMeans(BaseModel):
    failed: float | None
    succeeded: float | None


class FailureGroup(BaseModel):
    group: Json
    episodes: int = Field(description="Graded episodes.")
    failed: int
    errored: int
    lost: float = Field(0, description="1 minus the group's mean score.")
    causes: list[CauseCount] = Field([], description="The costliest first. They account for all of `lost`.")
    endings: dict[Ending, int] = Field(description="Of the failed episodes.")
    errors: list[ErrorCount] = Field(description="Ordered by the number of failed episodes, highest first.")
    breakdown: dict[str, TermMeans] = Field(description="Each term of the grade, in failures and in successes.")


class Failures(BaseModel):
    items: list[FailureGroup]
    rules: dict[str, EnvSpec]


class LeaderboardEntry(BaseModel):
    """An agent under one setup. It is ranked once it has finished all the board's scenarios, and scored on those.

    Without a rank, its scores are on all that it has played of the board's tasks, with errored episodes as 0.
    """

    rank: int | None
    note: str | None = Field(description="Why it is not ranked.")
    agent: str
    setup: str
    models: dict[str, str]
    system_prompt: str | None
    sampling: Sampling
    external: External | None = Field(
        None, description="Set if the agent ran on its caller's side, and not in a worker."
    )
    evaluations: list[str]
    scenarios: int = Field(description="The scenarios for which it has a grade, on this board or not.")
    finished: int = Field(0, description="The board's scenarios for which it has a grade in every repeat.")
    seeds_finished: int = Field(0, description="The highest `episodes` for which a board of these tasks would rank it.")
    errored: int = Field(description="Its errored episodes in the board's tasks, with those that a resume replaced.")
    mean_score: float | None
    score_interval: Interval | None
    success_rate: float | None
    success_interval: Interval | None
    clearly_behind: bool | None = Field(description="The 95% interval of its paired gap to the first excludes 0.")


class Board(BaseModel):
    env: str
    rules: str
    split: Split
    tasks: dict[str, int] = Field(description="For each task, how many seeds it ranks on.")
    seed: int = Field(0, description="The first of those seeds.")
    entrants: list[LeaderboardEntry]


class Leaderboard(BaseModel):
    items: list[Board]
    rules: dict[str, EnvSpec]


class Deletion(BaseModel):
    deleted: bool = Field(description="False for a dry run, whose counts say what would be deleted.")
    episodes: int
    evaluations: int = Field(description="Evaluations that are deleted whole, with their episodes.")
    kept_active: int = Field(description="Matching episodes kept for an active evaluation or an unfinished retry.")
    kept_partial: int = Field(description="Matching episodes kept because others of their evaluation do not match.")
