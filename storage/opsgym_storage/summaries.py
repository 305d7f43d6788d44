"""An evaluation's results so far, summed by the database."""

from collections import Counter
from typing import Any

from sqlalchemy import Connection, Double, Integer, case, cast, func, select, true

from opsgym.wire.episodes import Usage
from opsgym.wire.evaluations import Scores, Summary
from opsgym_storage.tables import episodes


def summarise(connection: Connection, evaluation_id: str, tasks: list[str]) -> Summary:
    columns = episodes.c
    graded = columns.score.is_not(None)
    statement = select(
        columns.task,
        columns.ending,
        func.count().label("stored"),
        func.count(columns.score).label("graded"),
        func.coalesce(func.sum(columns.score), 0).label("score"),
        func.sum(cast(columns.success, Integer)).label("successes"),
        func.sum(case((graded, columns.step_count), else_=0)).label("steps"),
        # One episode with steps and no count makes the whole sum unknown.
        func.count(case(((columns.step_count > 0) & columns.prompt_tokens.is_(None), 1))).label("uncounted"),
        func.sum(columns.prompt_tokens).label("prompt_tokens"),
        func.sum(columns.completion_tokens).label("completion_tokens"),
    )
    rows = connection.execute(statement.where(columns.evaluation == evaluation_id).group_by("task", "ending")).all()
    terms = _terms(connection, evaluation_id)

    def of(*wanted: str) -> Scores:
        return _scores([row for row in rows if row.task in wanted], [row for row in terms if row.task in wanted])

    return Summary(overall=of(*tasks), tasks={task: of(task) for task in tasks})


def _terms(connection: Connection, evaluation_id: str) -> list[Any]:
    """The sum and the count of each term of the grades' breakdowns, by task."""
    expand = func.json_each_text if connection.dialect.name == "postgresql" else func.json_each
    term = expand(episodes.c.breakdown).table_valued("key", "value")
    total = func.sum(cast(term.c.value, Double)).label("total")
    statement = select(episodes.c.task, term.c.key.label("name"), total, func.count().label("grades"))
    statement = statement.select_from(episodes.join(term, true())).where(episodes.c.evaluation == evaluation_id)
    return list(connection.execute(statement.group_by(episodes.c.task, term.c.key)))


def _means(terms: list[Any]) -> dict[str, float]:
    by_name = {name: [row for row in terms if row.name == name] for name in sorted({row.name for row in terms})}
    return {
        name: round(sum(row.total for row in rows) / sum(row.grades for row in rows), 6)
        for name, rows in by_name.items()
    }


def _scores(rows: list[Any], terms: list[Any]) -> Scores:
    graded = sum(row.graded for row in rows)

    def mean(name: str) -> float | None:
        return round(sum(getattr(row, name) for row in rows) / graded, 6) if graded else None

    endings: Counter[Any] = Counter()
    for row in rows:
        endings[row.ending] += row.stored
    counted = [row for row in rows if row.uncounted or row.prompt_tokens is not None]
    return Scores(
        episodes=graded,
        errored=sum(row.stored for row in rows) - graded,
        mean_score=mean("score"),
        success_rate=mean("successes"),
        mean_steps=mean("steps"),
        breakdown=_means(terms),
        endings=dict(sorted(endings.items())),
        usage=Usage.total(None if row.uncounted else row for row in counted),
    )
