"""The responses that summarise and compare scores."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from opsgym.api.datasets import LabelScores
from opsgym.api.episodes import Usage
from opsgym.api.verdicts import JudgingSummary
from opsgym.statistics import Interval
from opsgym.types import Ending
from opsgym_services.records import Record

UNEXPLAINED = "unexplained"  # the code for the lost score of grades that give no causes


class CauseCount(BaseModel):
    """One cause in a group of episodes."""

    env: str
    code: str = Field(description=f"`{UNEXPLAINED}` stands for the grades that give no causes.")
    message: str = Field(description="As the example's grade gives it.")
    episodes: int = Field(description="How many have this cause.")
    lost: float = Field(description="How much of the group's mean score it cost.")
    example: str = Field(description="The id of one of those episodes.")
    step: int | None = Field(description="Where it happened in the example.")


class Scores(BaseModel):
    """An errored episode has no score, so it is in no mean. `score_floor` and the intervals allow for it."""

    episodes: int
    errored: int
    scenarios: int
    mean_score: float | None = Field(description="Each scenario weighs the same, however many repeats it has.")
    score_floor: float | None = Field(None, description="The mean score if each errored episode counts as 0.")
    score_interval: Interval | None = Field(description="95%, whatever the errored episodes would have scored.")
    success_rate: float | None
    success_interval: Interval | None
    pass_all: dict[int, float] = Field(description="pass^k by k: the chance that k tries at a scenario all succeed.")
    pass_any: dict[int, float] = Field(description="pass@k by k: the chance that at least one does.")
    mean_steps: float | None
    invalid_steps: int
    breakdown: dict[str, float] = Field(description="The mean of each term, over the grades that have it.")
    causes: list[CauseCount] = Field(
        [], description="The costliest first. Their `lost` adds up to 1 minus `mean_score`."
    )
    endings: dict[Ending, int]
    usage: Usage
    latency: float | None = Field(description="The mean seconds for an answered request to a model.")


class Summary(BaseModel):
    overall: Scores
    tasks: dict[str, Scores] = Field(description="By task, or by `env/task` if there are several environments.")
    judgings: list[JudgingSummary] = Field([], description="One for each judge and rubric. They change no score.")
    labels: dict[str, LabelScores] = Field({}, description="By label column, once a dataset's evaluation has stopped.")


class Difference(BaseModel):
    """Scores on the scenarios that both have started. In the means, a trial with no grade counts as 0."""

    scenarios: int
    mean_a: float
    mean_b: float
    difference: float = Field(description="B minus A.")
    interval: Interval = Field(description="95%, whatever the trials with no grade would have scored.")
    verdict: Literal["a_better", "b_better", "no_clear_difference"]
    a_ahead: int = Field(description="Scenarios on which A scored higher, of those with every trial graded.")
    b_ahead: int


class Flip(BaseModel):
    """A scenario that one side solved in most of its repeats, and the other did not."""

    env: str
    task: str
    seed: int
    solved_by: Literal["a", "b"]
    score_a: float
    score_b: float
    episode_a: str
    episode_b: str


class Side(BaseModel):
    evaluation: str
    agent: str
    status: str
    unpaired: int = Field(description="Its graded scenarios that the other side has not started.")
    trials: int = Field(0, description="Its trials of the paired scenarios.")
    ungraded: int = Field(0, description="Its trials of the paired scenarios that errored or have not ended.")
    lost_ungraded: float = Field(0, description="The mean score lost to those. Its causes account for the rest.")


class CauseChange(BaseModel):
    """One cause on the paired scenarios. A side that never had it is null."""

    env: str
    code: str
    message: str = Field(description="From the side that lost more score to this cause, or from A in a tie.")
    a: CauseCount | None
    b: CauseCount | None
    change: float = Field(description="The score that it cost B, minus what it cost A.")


def costlier(a: CauseCount | None, b: CauseCount | None) -> CauseCount:
    """The side from which a `CauseChange` takes its example."""
    return max(filter(None, (a, b)), key=lambda each: each.lost)


class SetupChange(BaseModel):
    """A setting in which two evaluations differ. A side that does not set it has null."""

    name: str = Field(description="Such as `model`, `system_prompt` or `sampling.temperature`.")
    a: Any = None
    b: Any = None
    withheld: bool = Field(description="True if only the server's operator may see the values.")


class Gate(BaseModel):
    """Whether B's mean score is clearly more than `margin` below A's."""

    margin: float
    outcome: Literal["passed", "failed", "cannot_tell"]
    code: str = Field(description="Why, for programs.")
    reason: str


class CompareQuery(Record):
    a: str
    b: str
    margin: Annotated[float, Field(ge=0, lt=1)] | None = Field(None, description="Asks for a `gate` with this margin.")


class Comparison(BaseModel):
    a: Side
    b: Side
    overall: Difference
    tasks: dict[str, Difference]
    causes: list[CauseChange] = Field([], description="The largest changes first.")
    flips: int
    flipped: list[Flip] = Field(description="The widest gaps first, up to `max_page_size` of the `flips`.")
    setup: list[SetupChange] = []
    gate: Gate | None = Field(None, description="Null unless a `margin` was given.")
