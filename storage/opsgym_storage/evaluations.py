"""Evaluations in SQL: their requests, statuses and results."""

import uuid
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, exists, func, insert, select, update

from opsgym.wire.evaluations import ACTIVE, Counts, Evaluation, NewEvaluation, Status
from opsgym_storage.database import Database
from opsgym_storage.summaries import summarise
from opsgym_storage.tables import evaluations, trials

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
            summary = summarise(connection, evaluation_id, row.request["tasks"])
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
