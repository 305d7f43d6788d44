"""Evaluations in SQL: their requests, statuses and results."""

import uuid
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Integer, case, cast, exists, func, insert, select, update

from opsgym.wire.episodes import Usage
from opsgym.wire.evaluations import ACTIVE, Counts, Evaluation, NewEvaluation, Scores, Status, Summary
from opsgym_storage.database import Database
from opsgym_storage.tables import episodes, evaluations, trials

SHARED = ""  # the owner of an evaluation that any worker on the broker may run
IS_ACTIVE = evaluations.c.status.in_(ACTIVE)


class Evaluations:
    """`owner` names the one process that runs what is submitted here, unless it is `SHARED`."""

    def __init__(self, database: Database, owner: str = SHARED) -> None:
        self._database = database
        self._owner = owner

    def add(self, project: str, request: NewEvaluation, version: int) -> str:
        evaluation_id = uuid.uuid4().hex
        row = {"id": evaluation_id, "project": project, "request": request, "version": version, "total": request.total}
        fresh = {
            "status": "queued",
            "owner": self._owner,
            "started": 0,
            "served_at": 0,
            "created_at": datetime.now(UTC),
        }
        with self._database.begin() as connection:
            connection.execute(insert(evaluations).values(row | fresh))
        return evaluation_id

    def get(self, project: str, evaluation_id: str) -> Evaluation | None:
        # Read in the order that trials move backwards through, so that none is counted twice.
        with self._database.begin() as connection:
            row = connection.execute(select(evaluations).filter_by(project=project, id=evaluation_id)).first()
            if row is None:
                return None
            summary = _summary(connection, evaluation_id, row.request["tasks"])
            is_running = (trials.c.evaluation == evaluation_id) & (trials.c.status == "running")
            running = connection.execute(select(func.count()).where(is_running)).scalar_one()
        completed, errored = summary.overall.episodes, summary.overall.errored
        queued = row.total - running - completed - errored
        return Evaluation(
            **row.request,
            **{name: getattr(row, name) for name in ("id", "version", "status", "error", "created_at", "ended_at")},
            counts=Counts(total=row.total, queued=queued, running=running, completed=completed, errored=errored),
            summary=summary,
        )

    def is_active(self, evaluation_id: str) -> bool:
        with self._database.begin() as connection:
            return connection.execute(select(exists().where(evaluations.c.id == evaluation_id, IS_ACTIVE))).scalar_one()

    def fail(self, evaluation_id: str, error: str) -> None:
        self._close("failed", evaluations.c.id == evaluation_id, error)

    def cancel_owned(self) -> None:
        self._close("cancelled", evaluations.c.owner == self._owner)

    def complete_finished(self) -> None:
        unfinished = exists().where(trials.c.evaluation == evaluations.c.id, trials.c.status.in_(("queued", "running")))
        self._close("completed", (evaluations.c.started == evaluations.c.total) & ~unfinished)

    def _close(self, status: Status, which: ColumnElement[bool], error: str | None = None) -> None:
        with self._database.begin() as connection:
            statement = update(evaluations).where(IS_ACTIVE, which)
            connection.execute(statement.values(status=status, error=error, ended_at=datetime.now(UTC)))


def _summary(connection: Connection, evaluation_id: str, tasks: list[str]) -> Summary:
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
    by_task = {task: _scores([row for row in rows if row.task == task]) for task in tasks}
    return Summary(overall=_scores(list(rows)), tasks=by_task)


def _scores(rows: list[Any]) -> Scores:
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
        endings=dict(sorted(endings.items())),
        usage=Usage.total(None if row.uncounted else row for row in counted),
    )
