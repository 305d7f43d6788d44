"""Replays and regrades stored episodes for `opsgym replay`, and prints the results."""

from collections import defaultdict
from statistics import fmean

from pydantic import BaseModel

from opsgym.api.episodes import EpisodeRecord
from opsgym.errors import Conflict, NotFound
from opsgym.replay import regrade, verify
from opsgym.types import Ending, Grade, Json
from opsgym_cli.render.terminal import number, say, table


class EpisodeResult(BaseModel, from_attributes=True):
    step_count: int
    total_reward: float
    ending: Ending | None
    grade: Grade | None


class ReplayResult(BaseModel):
    id: str
    env: str
    task: str
    status: str = "same"  # or "drift", or the code of the reason that it cannot be replayed
    detail: str | None = None
    stored: EpisodeResult
    regraded: EpisodeResult | None = None


def replay_episode(record: EpisodeRecord, overrides: Json | None) -> ReplayResult:
    result = ReplayResult(id=record.id, env=record.env, task=record.task, stored=EpisodeResult.model_validate(record))
    try:
        verify(record)
    except (Conflict, NotFound) as error:
        result.status, result.detail = error.code, error.detail
    else:
        if overrides is not None:
            result.regraded = EpisodeResult.model_validate(regrade(record, overrides))
    return result


def show_results(results: list[ReplayResult]) -> None:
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


def _row(task: str, stored: tuple[EpisodeResult, ...], regraded: tuple[EpisodeResult, ...]) -> list[str]:
    returns = (number(fmean(each.total_reward for each in side)) for side in (stored, regraded))
    return [task, str(len(stored)), _mean_score(stored), _mean_score(regraded), *returns]


def _mean_score(results: tuple[EpisodeResult, ...]) -> str:
    scores = [score for each in results if each.grade and (score := each.grade["score"]) is not None]
    return number(fmean(scores) if scores else None)
