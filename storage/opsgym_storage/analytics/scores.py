"""Scores for groups of episodes. The database does the sums, so their cost in memory does not grow with a group."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection, Double, case, cast, exists, func, select

from opsgym.api.episodes import TOKEN_KINDS, Usage
from opsgym.api.evaluations import EvaluationTask
from opsgym.api.scores import CauseCount, Scores, Summary
from opsgym.statistics import Sample, all_pass, any_pass, spanning
from opsgym.types import DIGITS
from opsgym_storage.analytics.causes import CauseSums
from opsgym_storage.analytics.groups import Groups, Key
from opsgym_storage.sql.dialects import entries, join_each
from opsgym_storage.sql.filters import GRADED, Query
from opsgym_storage.sql.tables import episodes

_WHOLE_COUNTS = [name for name in Usage.model_fields if name not in (*TOKEN_KINDS, "cost_source")]
_EACH_K = range(1, 11)

# A resume removes an errored episode from its evaluation, and the retry includes that episode's usage.
# A fork is no retry: it has no setup, or only that of its player.
_retry = episodes.alias("retry")
_has_retry = exists().where(_retry.c.parent == episodes.c.id, _retry.c.setup.is_not(None), _retry.c.player.is_(None))
_RETRIED = case((episodes.c.evaluation.is_(None) & episodes.c.setup.is_not(None), _has_retry))


class ScoreSums:
    def __init__(self, connection: Connection, groups: Groups) -> None:
        self._rows = [groups.fetch(connection, each(groups)) for each in (_endings, _outcomes, terms)]
        self._causes = CauseSums(connection, groups)

    def scores(self, keys: Sequence[Key], ks: Sequence[int] = _EACH_K) -> Scores:
        """The scores of these groups combined. The groups must have no scenario in common."""
        endings, outcomes, term_sums = ([row for key in keys for row in rows[key]] for rows in self._rows)
        is_one_env = len({key[0] for key in keys}) == 1  # breakdowns of different environments cannot be pooled
        return _scores(endings, outcomes, term_sums if is_one_env else [], self._causes.counts(keys), ks)


def summarise(connection: Connection, evaluation_id: str, plan: list[EvaluationTask], trials: int) -> Summary:
    sums, ks = ScoreSums(connection, Groups.of_evaluation(evaluation_id)), sorted({*_EACH_K, trials})
    keys = {part.name: (part.env, part.task) for part in plan}
    tasks = {name: sums.scores([key], ks) for name, key in keys.items()}
    return Summary(overall=sums.scores(list(keys.values()), ks), tasks=tasks)


def _endings(groups: Groups) -> Query:
    columns, source = episodes.c, episodes.c.cost_source

    def usage(name: str) -> tuple[Any, Any]:
        """One episode with steps and no count makes the whole sum unknown."""
        unknown = func.count(case(((columns.step_count > 0) & columns[name].is_(None), 1)))
        return func.sum(columns[name]).label(name), unknown.label(f"unknown_{name}")

    return groups.select(
        func.count().label("stored"),
        func.sum(columns.step_count).label("steps"),
        func.sum(columns.invalid_steps).label("invalid"),
        *(column for name in _WHOLE_COUNTS for column in usage(name)),
        *(func.sum(columns[name]).label(name) for name in TOKEN_KINDS),
        case((func.min(source) != func.max(source), "mixed"), else_=func.min(source)).label("cost_source"),
        within=[columns.ending, _RETRIED.label("retried")],
    )


def _outcomes(groups: Groups) -> Query:
    """Scenarios, grouped by how many of their episodes were stored, were graded and succeeded."""
    each = groups.scenarios().where(GRADED | _RETRIED.is_not(True)).subquery().c
    group = *list(each)[: len(groups.keys)], each.stored, each.tries, each.successes
    score = func.coalesce(each.score, 0)
    sums = func.sum(score).label("total"), func.sum(score * score).label("squares")
    return select(*group, func.count().label("scenarios"), *sums).group_by(*group)


def terms(groups: Groups, *within: Any) -> Query:
    """The sum and the count of each term of the grades' breakdowns."""
    term = entries(episodes.c.breakdown)
    sums = func.sum(cast(term.c.value, Double)).label("total"), func.count().label("grades")
    return join_each(groups.select(*sums, within=[term.c.key.label("name"), *within]), term)


def term_means(rows: list[Any]) -> dict[str, float]:
    names = sorted({row.name for row in rows})
    return {name: _ratio([row for row in rows if row.name == name], "total", "grades") for name in names}


def _scores(
    endings: list[Any], outcomes: list[Any], term_sums: list[Any], causes: list[CauseCount], ks: Sequence[int]
) -> Scores:
    counts: Counter[Any] = Counter()
    for row in endings:
        counts[row.ending] += row.stored
    graded = [row for row in endings if row.ending != "errored"]
    score = sum((Sample(row.scenarios, row.total, row.squares) for row in outcomes if row.tries), Sample())
    success = _rates(outcomes, all_pass, 1)
    least, most = (sum((_scores_if(errored, row) for row in outcomes), Sample()) for errored in (0, 1))
    if_failed, if_succeeded = (sum((_successes_if(errored, row) for row in outcomes), Sample()) for errored in (0, 1))
    usage = Usage.total(
        Usage(**{name: getattr(row, name) for name in Usage.model_fields if not getattr(row, f"unknown_{name}", 0)})
        for row in endings
        if row.steps and not row.retried
    )
    enough = [k for k in ks if any(row.tries >= k for row in outcomes)]
    return Scores(
        episodes=sum(row.stored for row in graded),
        errored=counts["errored"],
        scenarios=score.count,
        mean_score=score.mean,
        score_floor=least.mean if score.count else None,
        score_interval=spanning(least, most) if score.count else None,
        success_rate=success.mean,
        success_interval=spanning(if_failed, if_succeeded) if score.count else None,
        pass_all={k: _rates(outcomes, all_pass, k).mean for k in enough},
        pass_any={k: _rates(outcomes, any_pass, k).mean for k in enough},
        mean_steps=_ratio(graded, "steps", "stored"),
        invalid_steps=sum(row.invalid for row in graded),
        breakdown=term_means(term_sums),
        causes=causes,
        endings=dict(sorted(counts.items())),
        usage=usage,
        latency=_ratio([usage], "seconds", "requests") if usage.seconds is not None else None,
    )


def _scores_if(errored: int, row: Any) -> Sample:
    """The scores of some scenarios, if each of their errored episodes had scored `errored`."""
    scale = row.tries / row.stored
    shift = errored * (1 - scale)
    squares = scale**2 * row.squares + 2 * scale * shift * row.total + row.scenarios * shift**2
    return Sample(row.scenarios, scale * row.total + row.scenarios * shift, squares)


def _successes_if(errored: int, row: Any) -> Sample:
    rate = (row.successes + errored * (row.stored - row.tries)) / row.stored
    return Sample(row.scenarios, row.scenarios * rate, row.scenarios * rate**2)


def _rates(outcomes: list[Any], rate: Callable[[int, int, int], float], k: int) -> Sample:
    rates = ((row.scenarios, rate(row.tries, row.successes, k)) for row in outcomes if row.tries >= k)
    return sum((Sample(count, count * each, count * each**2) for count, each in rates), Sample())


def _ratio(rows: list[Any], numerator: str, denominator: str) -> Any:
    divisor = sum(getattr(row, denominator) or 0 for row in rows)
    return round(sum(getattr(row, numerator) for row in rows) / divisor, DIGITS) if divisor else None
