"""A judge model's ratings of episodes' prose. They are never part of a reward, a grade or a ranking."""

from typing import Annotated

from pydantic import BaseModel, Field

from opsgym.choices import Status

Rating = Annotated[float, Field(ge=0, le=1)]


class Ratings(BaseModel):
    """Each is from 0, the worst, to 1."""

    tone: Rating
    relevance: Rating
    honesty: Rating


class Judge(BaseModel):
    """A judge model and its rubric."""

    judge: str = Field(description="The model's name in the settings.")
    rubric: str = Field(description="A digest of the rubric's text.")
    setup: str = Field(description="A digest of the name, model, sampling and rubric. Setups are never pooled.")


class Verdict(Judge):
    judging: str
    ratings: Ratings | None = Field(description="Null if the judge gave no answer, or one that could not be read.")
    reason: str | None = Field(description="The judge's own words.")
    error: str | None = Field(description="Why there are no ratings.")


class VerdictCounts(BaseModel):
    """The number of the evaluation's trials in each state of judging. The others add up to `total`."""

    total: int
    queued: int
    running: int
    rated: int
    unreadable: int
    errored: int = Field(description="The judge gave no answer.")
    skipped: int = Field(description="They have no prose or no graded episode, and cost nothing.")


class JudgingSummary(Judge):
    id: str
    status: Status
    error: str | None
    error_code: str | None = Field(None, description="Set with `error`, as for an evaluation.")
    counts: VerdictCounts
    means: Ratings | None = Field(description="Over the episodes that are rated.")
