"""Computes the scores of a group of episodes from its sums."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection

from opsgym.api.episodes import Usage
from opsgym.api.evaluations import EvaluationTask
from opsgym.api.history import PlayedFilter
from opsgym.api.scores import CauseCount, Scores, Summary
from opsgym.statistics import Sample, all_pass, any_pass, rounded, spanning
from opsgym_storage.analytics.causes import CauseCounter
from opsgym_storage.analytics.groups import Groups
from opsgym_storage.analytics.rollups import reading
from opsgym_storage.analytics.sums import Sums, recount
from opsgym_storage.sql.filters import Selection

_EACH_K = range(1, 11)


def summarise(
    connection: Connection, project: str, evaluation_id: str, plan: list[EvaluationTask], trials: int
) -> Summary:
    """The connection must be a snapshot."""
    groups, ks = Groups.of_evaluation(evaluation_id), sorted({*_EACH_K, trials})
    kept = reading.sums_by(connection, Selection(project, PlayedFilter(evaluation=evaluation_id)), groups.keys)
    found = kept.sums if kept else recount(connection, groups)
    by_task = {part.name: found.get((part.env, part.task), Sums()) for part in plan}
    whole, causes = Sums.of(by_task.values()), CauseCounter(connection, by_task.values())
    if len({part.env for part in plan}) > 1:
        whole.terms.clear()  # breakdowns of different environments cannot be pooled
    tasks = {name: scores_of(sums, causes.counts(sums), ks) for name, sums in by_task.items()}
    return Summary(overall=scores_of(whole, causes.counts(whole), ks), tasks=tasks)


def term_means(rows: list[Any]) -> dict[str, float]:
    names = sorted({row.name for row in rows})
    return {name: _ratio([row for row in rows if row.name == name], "total", "grades") for name in names}


def scores_of(sums: Sums, causes: list[CauseCount], ks: Sequence[int] = _EACH_K) -> Scores:
    endings, outcomes = sums.endings, sums.outcomes
    counts: Counter[Any] = Counter()
    for row in endings:
        counts[row.ending] += row.stored
    graded = [row for row in endings if row.ending != "errored"]
    score = sum((Sample(row.scenarios, row.total, row.squares) for row in outcomes if row.tries), Sample())
    success = _rates(outcomes, all_pass, 1)
    least, most = (sum((_scores_if(errored, row) for row in outcomes), Sample()) for errored in (0, 1))
    if_failed, if_succeeded = (sum((_successes_if(errored, row) for row in outcomes), Sample()) for errored in (0, 1))
    usage = Usage.total(row for row in endings if row.steps and not row.retried)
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
        breakdown=term_means(sums.terms),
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
    return rounded(sum(getattr(row, numerator) for row in rows) / divisor) if divisor else None
