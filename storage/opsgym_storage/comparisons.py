"""Two evaluations, paired on the scenarios that both have graded."""

import heapq
import json
from collections import defaultdict
from typing import Any

from sqlalchemy import Connection, case, func

from opsgym.errors import Conflict
from opsgym.statistics import Sample
from opsgym.types import DIGITS
from opsgym.wire.evaluations import Part
from opsgym.wire.scores import Comparison, Difference, Flip, Side
from opsgym_storage.database import Database
from opsgym_storage.groups import Groups
from opsgym_storage.reports import Reports
from opsgym_storage.tables import episodes

Pair = tuple[Any, Any]


def compare(database: Database, project: str, a: str, b: str, most_flips: int) -> Comparison:
    """`a` and `b` are ids, or agents whose newest evaluations are meant."""
    (first, plan), (second, other_plan) = (Reports(database).plan(project, each, or_agent=True) for each in (a, b))
    names = _shared_tasks(plan, other_plan)
    with database.begin() as connection:
        ours, theirs = (_scenarios(connection, each.id) for each in (first, second))
    pairs = [(ours[key], theirs[key]) for key in sorted(ours.keys() & theirs.keys()) if first.split == second.split]
    if not pairs:
        detail = f"Evaluations {first.id} and {second.id} have no graded scenario in common."
        cause = (
            "They need the same tasks, split and seeds."
            if ours and theirs
            else f"{'B' if ours else 'A'} has none graded."
        )
        raise Conflict("nothing_shared", f"{detail} {cause}")
    by_task = defaultdict(list)
    for pair in pairs:
        by_task[pair[0].env, pair[0].task].append(pair)
    flips = [pair for pair in pairs if _solved(pair[0]) != _solved(pair[1])]
    sides = (
        Side(evaluation=each.id, agent=each.label, status=each.status, unpaired=len(scenarios) - len(pairs))
        for each, scenarios in ((first, ours), (second, theirs))
    )
    return Comparison(
        a=next(sides),
        b=next(sides),
        overall=_difference(pairs),
        tasks={name: _difference(by_task[task]) for task, name in names.items() if task in by_task},
        flips=len(flips),
        flipped=[_flip(*pair) for pair in heapq.nlargest(most_flips, flips, key=lambda pair: abs(_gap(pair)))],
    )


def _shared_tasks(plan: list[Part], other_plan: list[Part]) -> dict[tuple[str, str], str]:
    others = {(part.env, part.task): part for part in other_plan}
    for part in plan:
        other = others.get((part.env, part.task), part)
        for what in ("version", "options", "config"):
            if found := _first_difference(what, getattr(part, what), getattr(other, what)):
                detail = f"Scores under unlike rules cannot be compared. In {part.env}, {found}."
                raise Conflict("unlike_rules", detail)
    return {(part.env, part.task): part.name for part in plan}


def _first_difference(place: str, a: Any, b: Any) -> str | None:
    if isinstance(a, dict) and isinstance(b, dict):
        return next(filter(None, (_first_difference(f"{place}.{key}", a.get(key), b.get(key)) for key in a | b)), None)
    return None if a == b else f"{place} is {json.dumps(a)} in A and {json.dumps(b)} in B"


def _scenarios(connection: Connection, evaluation_id: str) -> dict[tuple[str, str, int], Any]:
    success, episode = episodes.c.success, episodes.c.id
    examples = func.min(case((success, episode))).label("won"), func.min(case((~success, episode))).label("lost")
    statement = Groups.of_evaluation(evaluation_id).scenarios().add_columns(*examples)
    return {(row.env, row.task, row.seed): row for row in connection.execute(statement)}


def _solved(scenario: Any) -> bool:
    return bool(2 * scenario.successes > scenario.tries)


def _gap(pair: Pair) -> float:
    return float(round(pair[1].score - pair[0].score, DIGITS))


def _difference(pairs: list[Pair]) -> Difference:
    gaps = [_gap(pair) for pair in pairs]
    sample = Sample.of(gaps)
    interval = sample.interval(least=-1)
    assert interval
    return Difference(
        scenarios=len(pairs),
        mean_a=Sample.of(a.score for a, _ in pairs).mean,
        mean_b=Sample.of(b.score for _, b in pairs).mean,
        difference=sample.mean,
        interval=interval,
        verdict="b_better" if interval.low > 0 else "a_better" if interval.high < 0 else "no_clear_difference",
        a_ahead=sum(gap < 0 for gap in gaps),
        b_ahead=sum(gap > 0 for gap in gaps),
    )


def _flip(a: Any, b: Any) -> Flip:
    return Flip(
        env=a.env,
        task=a.task,
        seed=a.seed,
        solved_by="a" if _solved(a) else "b",
        score_a=round(a.score, DIGITS),
        score_b=round(b.score, DIGITS),
        episode_a=a.won if _solved(a) else a.lost,
        episode_b=b.won if _solved(b) else b.lost,
    )
