"""The outcome of replaying episodes, and how it is shown."""

from collections import defaultdict
from statistics import fmean

from pydantic import BaseModel

from opsgym.api.episodes import EpisodeRecord
from opsgym.errors import Conflict, NotFound
from opsgym.replay import regrade, verify
from opsgym.types import Ending, Grade, Json, Progress
from opsgym_cli.figures import number
from opsgym_cli.terminal import say, table


class Outcome(BaseModel):
    step_count: int
    total_reward: float
    ending: Ending | None
    grade: Grade | None


class Replayed(BaseModel):
    id: str
    env: str
    task: str
    status: str = "same"  # or "drift", or the code of the reason that it cannot be replayed
    detail: str | None = None
    stored: Outcome
    regraded: Outcome | None = None


def replay(record: EpisodeRecord, overrides: Json | None) -> Replayed:
    result = Replayed(id=record.id, env=record.env, task=record.task, stored=_outcome(record))
    try:
        verify(record)
    except (Conflict, NotFound) as error:
        result.status, result.detail = error.code, error.detail
    else:
        if overrides is not None:
            result.regraded = _outcome(regrade(record, overrides))
    return result


def show(results: list[Replayed]) -> None:
    pairs = defaultdict(list)
    for each in results:
        if each.detail:
            say(f"{each.id}: {each.detail}", "red")
        if each.regraded:
            pairs[each.task].append((each.stored, each.regraded))
    say(f"{sum(each.status == 'same' for each in results):,} of {len(results):,} episodes replay exactly as stored.")
    if pairs:
        columns = ["episodes", "stored score", "new score", "stored return", "new return"]
        table(["task"], columns, (_row(task, *zip(*found, strict=True)) for task, found in sorted(pairs.items())))


def _outcome(progress: Progress) -> Outcome:
    return Outcome.model_validate(progress, from_attributes=True)


def _row(task: str, stored: tuple[Outcome, ...], regraded: tuple[Outcome, ...]) -> list[str]:
    returns = (number(fmean(each.total_reward for each in side)) for side in (stored, regraded))
    return [task, str(len(stored)), _mean_score(stored), _mean_score(regraded), *returns]


def _mean_score(outcomes: tuple[Outcome, ...]) -> str:
    scores = [score for each in outcomes if each.grade and (score := each.grade["score"]) is not None]
    return number(fmean(scores) if scores else None)
