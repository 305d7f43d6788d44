"""The filters and queries on stored episodes, and the pages that they return."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from opsgym.api.episodes import EpisodeSummary, Label
from opsgym.api.evaluations import Count
from opsgym.api.verdicts import Rating, Verdict
from opsgym.choices import DATASET_TASK, Actions, Criterion, Dimension, Format, Sort
from opsgym.types import Ending, Seed, Split
from opsgym_services.records import Record

END_MARK = b"\0"  # ends a complete export; stored text never contains a NUL
BOARD_EPISODES = 20  # the seeds of the smallest standard leaderboard, which a default evaluation covers
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _parse_time(given: Any) -> datetime:
    """Parse a time or an age. Pydantic would read an age with no unit, such as 30, as seconds since 1970."""
    try:
        if age := re.fullmatch(r"([0-9]+)([mhdw])", str(given)):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        moment = datetime.fromisoformat(str(given))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("give a time such as 2026-03-01 or 2026-03-01T09:30Z, or an age: 45m, 12h, 30d, 2w") from None


_ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)

Moment = Annotated[datetime, BeforeValidator(_parse_time, json_schema_input_type=str)]
Score = Annotated[float, Field(ge=0, le=1)]
Names = Annotated[list[Label], Field(max_length=32), _ONE_OR_MORE]
Dimensions = Annotated[list[Dimension], Field(max_length=8), _ONE_OR_MORE]


class PlayedFilter(Record):
    """Filters on what was played, by whom and when. An episode must pass all that are given."""

    env: Label | None = None
    task: Label | None = None
    split: Split | None = None
    seed: Seed | None = None
    rules: Label | None = None
    agent: Label | None = None
    setup: Label | None = None
    evaluation: Label | None = None
    tag: Names = []
    after: Moment | None = Field(None, description="Ended at or after this time (UTC by default) or age, such as 12h.")
    before: Moment | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for low, high in (("after", "before"), ("min_score", "max_score"), ("min_rating", "max_rating")):
            least, most = getattr(self, low, None), getattr(self, high, None)
            if least is not None and most is not None and least > most:
                raise ValueError(f"{low} is greater than {high}, so nothing can match")
        return self


class EpisodeFilter(PlayedFilter):
    """Adds the filters on an episode's outcome."""

    parent: Label | None = None
    min_score: Score | None = None
    max_score: Score | None = None
    success: bool | None = Field(None, description="An errored episode is neither a success nor a failure.")
    ending: Ending | None = None
    tool: Names = []
    error: Names = []
    cause: Names = Field([], description="The code of one of its grade's causes, or `unexplained`.")
    judge: Label | None = Field(None, description="With a verdict of this judge, by its name or its `setup`.")
    rubric: Label | None = Field(None, description="With a verdict under this rubric, by its digest.")
    min_rating: Rating | None = Field(
        None, description="Applies to a verdict's lowest rating. A null rating never matches."
    )
    max_rating: Rating | None = None
    criterion: Criterion | None = Field(None, description="The rating that the bounds apply to, if not the lowest.")

    ON_VERDICTS: ClassVar = frozenset(("judge", "rubric", "min_rating", "max_rating"))

    @model_validator(mode="after")
    def _criterion_has_a_bound(self) -> Self:
        if self.criterion and self.min_rating is None and self.max_rating is None:
            raise ValueError("criterion needs min_rating or max_rating")
        return self

    def given(self) -> set[str]:
        return {name for name in EpisodeFilter.model_fields if getattr(self, name) not in (None, [])}


class ListQuery(EpisodeFilter):
    """`search` is not among the filters, because a deletion must not rest on a loose match."""

    search: Label | None = Field(
        None, description="Part of its agent's name, or the start of its id or its evaluation's, in any case."
    )
    sort: Sort = "newest"


class PageQuery(ListQuery):
    limit: int = Field(100, ge=1)
    cursor: str | None = None


class GroupQuery(EpisodeFilter):
    by: Dimensions = Field(["task", "agent"], description="Groups are also split by env, rules, split, setup and fork.")


class LeaderboardQuery(PlayedFilter):
    """Outcome filters are not allowed, because they would bias the ranking."""

    split: Split = "test"
    seed: Seed | None = Field(None, description="The first seed to rank on, and without `episodes` the only one.")
    episodes: Count | None = Field(None, description="How many seeds to rank on. By default 20, or a doubling of it.")


class ExportQuery(ListQuery):
    format: Format = "jsonl"
    actions: Actions = Field("tools", description="How the agent acts in the chats of `sft` and `dpo`.")
    limit: Count | None = None
    with_errored: bool = Field(False, description="Implied by a filter on an errored ending or its cause.")
    end_mark: bool = Field(False, description="Send a NUL byte last, as proof that nothing was cut off.")

    def resolved(self) -> Self:
        """`rows` takes only episodes of datasets, and the errored ones too, since accuracy counts those."""
        return self.replace(task=self.task or DATASET_TASK, with_errored=True) if self.format == "rows" else self


class DeleteQuery(EpisodeFilter):
    all: bool = Field(False, description="Needed if no filter is given.")
    confirm: bool = Field(False, description="Without it, episodes are only counted.")


class StoredEpisode(EpisodeSummary):
    """An episode's summary, with the fields that were derived when it was stored."""

    rules: str = Field(description="A digest of its version, config, options and `secret_id`.")
    setup: str | None = Field(
        description="A digest of its evaluation's models, system prompt and sampling, or `key:ID` for a play-only key."
    )
    tools: list[str]
    errors: list[str]
    verdicts: list[Verdict] = []


class EpisodePage(BaseModel):
    items: list[StoredEpisode]
    next_cursor: str | None
