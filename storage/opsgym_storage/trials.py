"""The queue of trials, and the leases that give each to one worker at a time.

A trial's row is made when it is first leased, so that submitting a million trials is one insert.
"""

import time
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Integer,
    ScalarSelect,
    cast,
    exists,
    func,
    insert,
    select,
    tuple_,
    update,
)

from opsgym.errors import Unavailable
from opsgym.wire.evaluations import NewEvaluation, Part
from opsgym_storage.database import Database
from opsgym_storage.evaluations import IS_ACTIVE, Spending, model_names
from opsgym_storage.tables import evaluations, trials

_IS_RUNNING = trials.c.status == "running"
_ANY_WORK = select(exists().where(IS_ACTIVE) | exists().where(_IS_RUNNING))
_STARVED_SECONDS = 1
_GRACE_SECONDS = 3  # after an outage, for the workers that outlived it to renew their leases


@dataclass(frozen=True)
class Trial:
    episode_id: str
    evaluation: str
    part: Part
    seed: int
    trial: int
    previous: str | None
    lease: int
    failures: int
    project: str
    request: NewEvaluation
    models: dict[str, str]
    spent: Spending


class TrialQueue:
    """The trials of the evaluations that belong to `owner`."""

    def __init__(self, database: Database, owner: str, lease_seconds: float) -> None:
        self._database = database
        self._lease_seconds = lease_seconds
        self._is_ours = IS_ACTIVE & (evaluations.c.owner == owner)
        self._cut_off_at = 0.0  # when the database last failed to answer

    def is_idle(self) -> bool:
        """No evaluation of any owner is active, and no trial is held. A sweeper asks this first."""
        try:
            with self._database.begin() as connection:
                return not connection.scalar(_ANY_WORK)
        except Unavailable:
            self._cut_off_at = time.time()
            raise

    def waiting(self) -> int:
        with self._database.begin() as connection:
            return int(connection.scalar(select(func.sum(_waiting())).where(self._is_ours)) or 0)

    def is_any_starved(self) -> bool:
        """Some evaluation has had trials waiting for a while, and has none running."""
        since = time.time() - _STARVED_SECONDS
        is_old = (evaluations.c.served_at < since) & (evaluations.c.created_at < datetime.fromtimestamp(since, UTC))
        with self._database.begin() as connection:
            starved = select(evaluations.c.id).where(self._is_ours, is_old, _waiting() > 0, _running() == 0)
            return connection.scalar(starved.limit(1)) is not None

    def lease(self, most: int) -> list[Trial]:
        """From the evaluation with the fewest running, so that a small or quick one does not wait behind another."""
        due = (
            select(evaluations.c.id).where(self._is_ours, _waiting() > 0).order_by(_running(), evaluations.c.served_at)
        )
        while True:
            with self._database.begin() as connection:
                evaluation_id = connection.scalar(due.limit(1))
                if evaluation_id is None:
                    return []
                if leased := self._lease_from(connection, evaluation_id, most):
                    return leased

    def _lease_from(self, connection: Connection, evaluation_id: str, most: int) -> list[Trial]:
        # This update locks the evaluation's row, so rival workers go through the rest one at a time.
        this = update(evaluations).where(evaluations.c.id == evaluation_id, IS_ACTIVE)
        row = connection.execute(this.values(status="running", served_at=time.time()).returning(evaluations)).first()
        if row is None:
            return []
        request = NewEvaluation.model_validate(row.request)
        held = {"status": "running", "deadline": time.time() + self._lease_seconds}
        columns = [column for column in trials.c if column.name not in held]

        again = select(trials.c.episode_id).where(trials.c.evaluation == evaluation_id, _is_ready()).limit(most)
        resume = update(trials).where(trials.c.episode_id.in_(again), _is_ready())
        resumed = connection.execute(resume.values(**held, lease=trials.c.lease + 1).returning(*columns))
        leased = [each._asdict() for each in resumed]
        numbers = range(row.started, min(row.total, row.started + most - len(leased)))
        if fresh := [_new_trial(evaluation_id, request, len(row.plan), number) for number in numbers]:
            connection.execute(insert(trials), [each | held for each in fresh])
            connection.execute(this.values(started=numbers.stop))
        shared = {
            "project": row.project,
            "request": request,
            "models": model_names(row),
            "spent": Spending(row.tokens, row.cost),
        }
        return [Trial(**{**each, **shared, "part": Part(**row.plan[each["part"]])}) for each in leased + fresh]

    def renew(self, held: Collection[Trial]) -> set[tuple[str, int]]:
        """Extend these leases, and return the (episode id, lease) of those that still stand."""
        active = trials.c.evaluation.in_(select(evaluations.c.id).where(IS_ACTIVE))
        statement = update(trials).where(_held(held), active).values(deadline=time.time() + self._lease_seconds)
        with self._database.begin() as connection:
            rows = connection.execute(statement.returning(trials.c.episode_id, trials.c.lease))
            return {(row.episode_id, row.lease) for row in rows}

    def release(self, trial: Trial, *, delay: float = 0, failed: bool = False) -> None:
        self._requeue(_held([trial]), delay, int(failed))

    def requeue_expired(self) -> None:
        """A lease from before an outage could not be renewed, so its end is not counted against its trial."""
        if time.time() > self._cut_off_at + _GRACE_SECONDS:
            is_since = trials.c.deadline > self._cut_off_at + self._lease_seconds
            self._requeue(_IS_RUNNING & (trials.c.deadline < time.time()), 0, cast(is_since, Integer))

    def requeue_orphans(self) -> None:
        """For a local process at its start: whatever it seems to hold, its last life held."""
        self._requeue(_IS_RUNNING & trials.c.evaluation.in_(select(evaluations.c.id).where(self._is_ours)), 0, 1)

    def _requeue(self, which: ColumnElement[bool], delay: float, failures: int | ColumnElement[int]) -> None:
        changes = {"status": "queued", "deadline": time.time() + delay, "failures": trials.c.failures + failures}
        with self._database.begin() as connection:
            connection.execute(update(trials).where(which).values(changes))


def _new_trial(evaluation_id: str, request: NewEvaluation, parts: int, number: int) -> dict[str, Any]:
    """The tasks take turns and repeats come last, so that a part of an evaluation is a fair sample of it."""
    rest, part = divmod(number, parts)
    repeat, offset = divmod(rest, request.episodes)
    place = {"evaluation": evaluation_id, "part": part, "seed": request.seed + offset, "trial": repeat}
    return {"episode_id": uuid.uuid4().hex, **place, "previous": None, "lease": 1, "failures": 0}


def _is_ready() -> ColumnElement[bool]:
    return (trials.c.status == "queued") & (trials.c.deadline <= time.time())


def _count(which: ColumnElement[bool]) -> ScalarSelect[int]:
    return (
        select(func.count())
        .where(trials.c.evaluation == evaluations.c.id, which)
        .correlate(evaluations)
        .scalar_subquery()
    )


def _running() -> ScalarSelect[int]:
    return _count(_IS_RUNNING)


def _waiting() -> ColumnElement[int]:
    return evaluations.c.total - evaluations.c.started + _count(_is_ready())


def _held(leases: Collection[Trial]) -> ColumnElement[bool]:
    pairs = [(each.episode_id, each.lease) for each in leases]
    return _IS_RUNNING & tuple_(trials.c.episode_id, trials.c.lease).in_(pairs)
