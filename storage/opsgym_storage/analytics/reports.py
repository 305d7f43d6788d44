"""Reads evaluations, with their trial counts, spending and scores so far."""

from typing import Any

from sqlalchemy import Connection, func, select, tuple_

from opsgym.api import evaluations as api
from opsgym.errors import NotFound
from opsgym.types import DIGITS, Json
from opsgym_storage.analytics.labels import label_scores
from opsgym_storage.analytics.scores import summarise
from opsgym_storage.sql import judgings, spending
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.episodes import decode_cursor, encode_cursor
from opsgym_storage.sql.evaluations import IS_JUDGING, model_names
from opsgym_storage.sql.tables import episodes, evaluations, trials

_NEWEST_FIRST = (
    select(evaluations).where(~IS_JUDGING).order_by(evaluations.c.created_at.desc(), evaluations.c.id.desc())
)
_PAID = select(*(func.coalesce(func.sum(each), 0) for each in episodes.c["prompt_tokens", "completion_tokens", "cost"]))


class Reports:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, project: str, evaluation_id: str) -> api.Evaluation:
        with self._database.snapshot() as connection:
            row = _row(connection, project, evaluation_id)
            plan = [api.EvaluationTask(**each) for each in row.plan]
            summary = summarise(connection, project, row.id, plan, row.request["trials"])
            summary.judgings = judgings.summaries(connection, row.id)
            if row.request.get("dataset") and row.status not in api.ACTIVE:  # it reads every episode, so polls skip it
                summary.labels = label_scores(connection, row.id)
            fields = _fields(connection, row, summary.overall.episodes, summary.overall.errored)
        return api.Evaluation(**fields, plan=plan, summary=summary)

    def plan(
        self, project: str, name: str, *, or_agent: bool = False
    ) -> tuple[api.EvaluationBrief, list[api.EvaluationTask]]:
        """The evaluation with this id, without scores. With `or_agent`, a name selects that agent's newest one."""
        with self._database.begin() as connection:
            row = _row(connection, project, name, or_agent)
            return _brief(connection, row), [api.EvaluationTask(**each) for each in row.plan]

    def running(self, evaluation_id: str, most: int) -> list[str]:
        """The ids of its episodes that are being played, in the order that their trials were made."""
        statement = select(trials.c.episode_id).filter_by(evaluation=evaluation_id, status="running")
        with self._database.begin() as connection:
            return list(connection.scalars(statement.order_by(*trials.c["trial", "seed", "part"]).limit(most)))

    def page(self, project: str, query: api.EvaluationFilter) -> api.EvaluationPage:
        statement = _NEWEST_FIRST.filter_by(
            project=project, **query.model_dump(include={"agent", "status"}, exclude_none=True)
        )
        if query.cursor:
            statement = statement.where(
                tuple_(evaluations.c.created_at, evaluations.c.id) < decode_cursor(query.cursor)
            )
        with self._database.begin() as connection:
            rows = connection.execute(statement.limit(query.limit + 1)).all()
            items = [_brief(connection, row) for row in rows[: query.limit]]
        more = len(rows) > query.limit
        return api.EvaluationPage(
            items=items, next_cursor=encode_cursor(items[-1].created_at, items[-1].id) if more else None
        )


def _row(connection: Connection, project: str, name: str, or_agent: bool = False) -> Any:
    for column in ("id", "agent") if or_agent else ("id",):
        if row := connection.execute(_NEWEST_FIRST.filter_by(project=project, **{column: name}).limit(1)).first():
            return row
    kind = "evaluation with the id or agent" if or_agent else "evaluation"
    raise NotFound.by_id("unknown_evaluation", kind, name)


def _brief(connection: Connection, row: Any) -> api.EvaluationBrief:
    counts = select(func.count(episodes.c.score), func.count()).where(episodes.c.evaluation == row.id)
    graded, stored = connection.execute(counts).one()
    return api.EvaluationBrief(**_fields(connection, row, graded, stored - graded))


def _fields(connection: Connection, row: Any, completed: int, errored: int) -> Json:
    is_running = (trials.c.evaluation == row.id) & (trials.c.status == "running")
    running = connection.execute(select(func.count()).where(is_running)).scalar_one()
    queued = row.total - running - completed - errored
    return {
        **row.request,
        **{name: getattr(row, name) for name in ("id", "status", "error", "error_code", "created_at", "ended_at")},
        "models": model_names(row),
        "counts": api.Counts(total=row.total, queued=queued, running=running, completed=completed, errored=errored),
        "spent": _spent(connection, row),
    }


def _spent(connection: Connection, row: Any) -> api.Spent:
    """The stored episodes may show more in an evaluation of release 0.1.0, whose workers could lose a count."""
    tokens, cost = spending.total(connection, row.id)  # read again, so that it covers the trials that have ended since
    if row.models:
        *counts, paid = connection.execute(_PAID.where(episodes.c.evaluation == row.id)).one()
        tokens, cost = max(tokens, int(sum(counts))), max(cost, paid)
    return api.Spent(tokens=tokens or None, cost=round(cost, DIGITS) or None)
