"""An evaluation's results so far. The database does the sums, so their cost in memory does not grow with it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, Double, Integer, Select, case, cast, func, select, true

from opsgym.statistics import Sample, all_pass, any_pass
from opsgym.types import DIGITS
from opsgym.wire.episodes import Usage
from opsgym.wire.evaluations import Part
from opsgym.wire.scores import Scores, Summary
from opsgym_storage.tables import episodes

Query = Select[*tuple[Any, ...]]

_TASK = episodes.c.env, episodes.c.task
_EACH_K_UP_TO = 10


def by_scenario(evaluation_id: str) -> Query:
    """A row for each scenario that has a graded episode."""
    return (
        select(
            *_TASK,
            episodes.c.seed,
            func.count().label("tries"),
            func.sum(cast(episodes.c.success, Integer)).label("successes"),
            func.avg(episodes.c.score).label("score"),
        )
        .where(episodes.c.evaluation == evaluation_id, episodes.c.score.is_not(None))
        .group_by(*_TASK, episodes.c.seed)
    )


def summarise(connection: Connection, evaluation_id: str, plan: list[Part], trials: int) -> Summary:
    statements = _endings(evaluation_id), _outcomes(evaluation_id), _terms(evaluation_id, connection.dialect.name)
    results = [connection.execute(statement).all() for statement in statements]
    ks = sorted({*range(1, min(trials, _EACH_K_UP_TO) + 1), trials})

    def of(*parts: Part) -> Scores:
        wanted = {(part.env, part.task) for part in parts}
        endings, outcomes, terms = ([row for row in rows if (row.env, row.task) in wanted] for rows in results)
        alike = len({part.env for part in parts}) == 1  # a term of one environment means something else in another
        return _scores(endings, outcomes, terms if alike else [], ks)

    return Summary(overall=of(*plan), tasks={part.name: of(part) for part in plan})


def _endings(evaluation_id: str) -> Query:
    columns = episodes.c

    def usage(name: str) -> tuple[Any, Any]:
        """One episode with steps and no count makes the whole sum unknown."""
        unknown = func.count(case(((columns.step_count > 0) & columns[name].is_(None), 1)))
        return func.sum(columns[name]).label(name), unknown.label(f"unknown_{name}")

    return (
        select(
            *_TASK,
            columns.ending,
            func.count().label("stored"),
            func.sum(columns.step_count).label("steps"),
            func.sum(columns.invalid_steps).label("invalid"),
            *(column for name in Usage.model_fields for column in usage(name)),
        )
        .where(columns.evaluation == evaluation_id)
        .group_by(*_TASK, columns.ending)
    )


def _outcomes(evaluation_id: str) -> Query:
    """Scenarios, grouped by how many of their tries succeeded."""
    each = by_scenario(evaluation_id).subquery().c
    group = each.env, each.task, each.tries, each.successes
    sums = func.sum(each.score).label("total"), func.sum(each.score * each.score).label("squares")
    return select(*group, func.count().label("scenarios"), *sums).group_by(*group)


def _terms(evaluation_id: str, dialect: str) -> Query:
    """The sum and the count of each term of the grades' breakdowns."""
    expand = func.json_each_text if dialect == "postgresql" else func.json_each
    term = expand(episodes.c.breakdown).table_valued("key", "value")
    total = func.sum(cast(term.c.value, Double)).label("total")
    statement = select(*_TASK, term.c.key.label("name"), total, func.count().label("grades"))
    statement = statement.select_from(episodes.join(term, true())).where(episodes.c.evaluation == evaluation_id)
    return statement.group_by(*_TASK, term.c.key)


def _scores(endings: list[Any], outcomes: list[Any], terms: list[Any], ks: list[int]) -> Scores:
    counts: Counter[Any] = Counter()
    for row in endings:
        counts[row.ending] += row.stored
    graded = [row for row in endings if row.ending != "errored"]
    score = sum((Sample(row.scenarios, row.total, row.squares) for row in outcomes), Sample())
    success = _rates(outcomes, all_pass, 1)
    usage = Usage.total(
        Usage(**{name: getattr(row, name) for name in Usage.model_fields if not getattr(row, f"unknown_{name}")})
        for row in endings
        if row.steps
    )
    enough = [k for k in ks if any(row.tries >= k for row in outcomes)]
    names = sorted({row.name for row in terms})
    return Scores(
        episodes=sum(row.stored for row in graded),
        errored=counts["errored"],
        scenarios=score.count,
        mean_score=score.mean,
        score_interval=score.interval(),
        success_rate=success.mean,
        success_interval=success.interval(),
        pass_all={k: _rates(outcomes, all_pass, k).mean for k in enough},
        pass_any={k: _rates(outcomes, any_pass, k).mean for k in enough},
        mean_steps=_ratio(graded, "steps", "stored"),
        invalid_steps=sum(row.invalid for row in graded),
        breakdown={name: _ratio([row for row in terms if row.name == name], "total", "grades") for name in names},
        endings=dict(sorted(counts.items())),
        usage=usage,
        latency=_ratio([usage], "seconds", "requests") if usage.seconds is not None else None,
    )


def _rates(outcomes: list[Any], rate: Callable[[int, int, int], float], k: int) -> Sample:
    rates = ((row.scenarios, rate(row.tries, row.successes, k)) for row in outcomes if row.tries >= k)
    return sum((Sample(count, count * each, count * each**2) for count, each in rates), Sample())


def _ratio(rows: list[Any], above: str, below: str) -> Any:
    divisor = sum(getattr(row, below) or 0 for row in rows)
    return round(sum(getattr(row, above) for row in rows) / divisor, DIGITS) if divisor else None
