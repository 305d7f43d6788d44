"""Compares two evaluations on the scenarios that both have started. An ungraded trial never helps its side."""

import heapq
import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, func, select

from opsgym.api.evaluations import EvaluationTask
from opsgym.api.scores import CauseChange, CauseCount, Comparison, Difference, Flip, Side, costlier
from opsgym.errors import Conflict
from opsgym.statistics import Sample, spanning
from opsgym.types import DIGITS
from opsgym_storage.analytics import gate, setups
from opsgym_storage.analytics.causes import by_scenario, causes_of, tally
from opsgym_storage.analytics.groups import Groups
from opsgym_storage.analytics.reports import Reports
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.evaluations import Evaluations
from opsgym_storage.sql.filters import GRADED
from opsgym_storage.sql.tables import episodes, trials

ScenarioKey = tuple[str, str, int]  # env, task and seed


@dataclass(frozen=True)
class Repeats:
    """One evaluation's trials of one scenario. `won` and `lost` are the ids of a success and of a failure."""

    graded: int = 0
    ungraded: int = 0
    total: float = 0
    successes: int = 0
    won: str | None = None
    lost: str | None = None

    def score(self, if_ungraded: float = 0) -> float:
        return (self.total + self.ungraded * if_ungraded) / (self.graded + self.ungraded)

    @property
    def solved(self) -> bool:
        return 2 * self.successes > self.graded


Pair = tuple[Repeats, Repeats]


def compare(
    database: Database, project: str, a: str, b: str, most_flips: int, margin: float | None = None
) -> Comparison:
    """`a` and `b` are evaluation ids, or names of agents, which select that agent's newest evaluation."""
    (first, plan), (second, other_plan) = (Reports(database).plan(project, each, or_agent=True) for each in (a, b))
    names = _shared_tasks(plan, other_plan)
    with database.begin() as connection:
        of_a, of_b = _scenarios(connection, first.id, plan), _scenarios(connection, second.id, other_plan)
    pairs = {key: (of_a[key], of_b[key]) for key in sorted(of_a.keys() & of_b.keys())}
    if first.split != second.split or not any(one.graded and other.graded for one, other in pairs.values()):
        detail = f"Evaluations {first.id} and {second.id} have no graded scenario in common."
        empty = [name for name, side in (("A", of_a), ("B", of_b)) if not any(each.graded for each in side.values())]
        cause = f"{empty[0]} has none graded." if empty else "They need the same tasks, split and seeds."
        raise Conflict("nothing_shared", f"{detail} {cause}")
    with database.begin() as connection:
        causes = [_causes(connection, each.id, side, pairs) for each, side in ((first, of_a), (second, of_b))]
    by_task = defaultdict(list)
    for key, pair in pairs.items():
        by_task[key[:2]].append(pair)
    flips = [key for key, pair in pairs.items() if _is_graded(pair) and pair[0].solved != pair[1].solved]
    widest = heapq.nlargest(most_flips, flips, key=lambda key: abs(_gap(pairs[key])))
    side_a, side_b = (
        Side(
            evaluation=each.id,
            agent=each.label,
            status=each.status,
            unpaired=sum(repeats.graded > 0 for key, repeats in scenarios.items() if key not in pairs),
            trials=sum(scenarios[key].graded + scenarios[key].ungraded for key in pairs),
            ungraded=sum(scenarios[key].ungraded for key in pairs),
            lost_ungraded=Sample.of(scenarios[key].score(1) - scenarios[key].score() for key in pairs).mean,
        )
        for each, scenarios in ((first, of_a), (second, of_b))
    )
    overall = difference(list(pairs.values()))
    worst_case = Sample.of(_gap(pair, 1, 0) for pair in pairs.values())
    settings = (
        setups.setup_of(each, tasks, Evaluations(database).endpoints(each.id))
        for each, tasks in ((first, plan), (second, other_plan))
    )
    return Comparison(
        a=side_a,
        b=side_b,
        overall=overall,
        tasks={name: difference(by_task[task]) for task, name in names.items() if task in by_task},
        causes=_changes(*causes),
        flips=len(flips),
        flipped=[_flip(key, *pairs[key]) for key in widest],
        setup=setups.changes(*settings),
        gate=None if margin is None else gate.decide(side_a, side_b, overall, worst_case, margin),
    )


def _shared_tasks(plan: list[EvaluationTask], other_plan: list[EvaluationTask]) -> dict[tuple[str, str], str]:
    others = {(part.env, part.task): part for part in other_plan}
    for part in plan:
        other = others.get((part.env, part.task), part)
        secret = ["secret_id"] if part.secret_id and other.secret_id else []  # with only one, the splits differ
        for what in ("version", "options", "config", *secret):
            if found := _first_difference(what, getattr(part, what), getattr(other, what)):
                detail = f"Scores under different rules cannot be compared. In {part.env}, {found}."
                raise Conflict("unlike_rules", detail)
    return {(part.env, part.task): part.name for part in plan}


def _first_difference(place: str, a: Any, b: Any) -> str | None:
    if isinstance(a, dict) and isinstance(b, dict):
        return next(filter(None, (_first_difference(f"{place}.{key}", a.get(key), b.get(key)) for key in a | b)), None)
    return None if a == b else f"{place} is {json.dumps(a)} in A and {json.dumps(b)} in B"


def _scenarios(connection: Connection, evaluation_id: str, plan: list[EvaluationTask]) -> dict[ScenarioKey, Repeats]:
    """A trial gets its row when it is first leased, so this also counts interrupted and resumed trials."""
    success, episode = episodes.c.success, episodes.c.id
    examples = func.min(case((success, episode))).label("won"), func.min(case((~success, episode))).label("lost")
    statement = Groups.of_evaluation(evaluation_id).scenarios().add_columns(*examples).where(GRADED)
    found = {
        (row.env, row.task, row.seed): Repeats(row.tries, 0, row.score * row.tries, row.successes, row.won, row.lost)
        for row in connection.execute(statement)
    }
    started = select(trials.c.part, trials.c.seed, func.count()).where(trials.c.evaluation == evaluation_id)
    for part, seed, count in connection.execute(started.group_by(trials.c.part, trials.c.seed)):
        repeats = found.get(key := (plan[part].env, plan[part].task, seed), Repeats())
        if count > repeats.graded:
            found[key] = replace(repeats, ungraded=count - repeats.graded)
    return found


class _Loss(NamedTuple):
    key_env: str
    code: str
    episodes: int
    lost: float
    example: str


def _causes(
    connection: Connection, evaluation_id: str, scenarios: dict[ScenarioKey, Repeats], paired: Collection[ScenarioKey]
) -> list[CauseCount]:
    losses, examples = [], dict[tuple[str, str], str]()
    for row in connection.execute(by_scenario(Groups.of_evaluation(evaluation_id))):
        if row.code and (key := (row.env, row.task, row.seed)) in paired:
            lost = row.lost / (scenarios[key].graded + scenarios[key].ungraded)
            losses.append(_Loss(row.env, row.code, row.episodes, lost, row.example))
            examples[row.env, row.code] = min(row.example, examples.get((row.env, row.code), row.example))
    return tally(losses, len(paired), causes_of(connection, set(examples.values())))


def _changes(of_a: list[CauseCount], of_b: list[CauseCount]) -> list[CauseChange]:
    a, b = ({(each.env, each.code): each for each in side} for side in (of_a, of_b))
    changes = []
    for key in a | b:
        change = round((b[key].lost if key in b else 0) - (a[key].lost if key in a else 0), DIGITS)
        about = costlier(a.get(key), b.get(key)).model_dump(include={"env", "code", "message"})
        changes.append(CauseChange(**about, a=a.get(key), b=b.get(key), change=change))
    return sorted(changes, key=lambda each: (-abs(each.change), each.env, each.code))


def _is_graded(pair: Pair) -> bool:
    return not (pair[0].ungraded or pair[1].ungraded)


def _gap(pair: Pair, if_ungraded_a: float = 0, if_ungraded_b: float = 0) -> float:
    return round(pair[1].score(if_ungraded_b) - pair[0].score(if_ungraded_a), DIGITS)


def difference(pairs: list[Pair]) -> Difference:
    worst, best = (Sample.of(_gap(pair, *ungraded) for pair in pairs) for ungraded in ((1, 0), (0, 1)))
    interval = spanning(worst, best, least=-1)
    gaps = [_gap(pair) for pair in pairs if _is_graded(pair)]
    return Difference(
        scenarios=len(pairs),
        mean_a=Sample.of(a.score() for a, _ in pairs).mean,
        mean_b=Sample.of(b.score() for _, b in pairs).mean,
        difference=Sample.of(map(_gap, pairs)).mean,
        interval=interval,
        verdict="b_better" if interval.low > 0 else "a_better" if interval.high < 0 else "no_clear_difference",
        a_ahead=sum(gap < 0 for gap in gaps),
        b_ahead=sum(gap > 0 for gap in gaps),
    )


def _flip(scenario: ScenarioKey, a: Repeats, b: Repeats) -> Flip:
    env, task, seed = scenario
    return Flip(
        env=env,
        task=task,
        seed=seed,
        solved_by="a" if a.solved else "b",
        score_a=round(a.score(), DIGITS),
        score_b=round(b.score(), DIGITS),
        episode_a=a.won if a.solved else a.lost,
        episode_b=b.won if b.solved else b.lost,
    )
