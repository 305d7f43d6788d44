"""The queue of trials, and the leases that give each to one worker at a time.

A trial's row is made when it is first leased, so that submitting a million trials is one insert.
"""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Integer,
    Select,
    bindparam,
    case,
    cast,
    exists,
    func,
    insert,
    select,
    tuple_,
    update,
)

from opsgym.api.episodes import EpisodeRecord, Usage
from opsgym.api.evaluations import EvaluationTask, NewEvaluation, OpenTrial
from opsgym.episode import errored
from opsgym.errors import Unavailable
from opsgym.types import Json, Progress
from opsgym_storage.sql import spending
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.evaluations import IS_ACTIVE, IS_UNFINISHED, model_names
from opsgym_storage.sql.rows import row_of
from opsgym_storage.sql.spending import Spending
from opsgym_storage.sql.tables import evaluations, trials

_IS_RUNNING = trials.c.status == "running"
_IS_READY = (trials.c.status == "queued") & (trials.c.deadline <= bindparam("now", callable_=lambda: time.time()))
_ANY_WORK = select(exists().where(IS_ACTIVE) | exists().where(_IS_RUNNING))
_CHECKPOINT = (
    update(trials)
    .where(trials.c.episode_id == bindparam("episode"), trials.c.lease == bindparam("holder"))
    .values(replies=bindparam("kept"), failures=case((bindparam("has_stepped"), 0), else_=trials.c.failures))
)
_STARVED_SECONDS = 1
_GRACE_SECONDS = 3  # after an outage, the time that workers get to renew their leases


@dataclass(frozen=True)
class Trial:
    episode_id: str
    evaluation: str
    part: EvaluationTask
    seed: int
    trial: int
    previous: str | None
    lease: int
    failures: int
    tokens: int
    cost: float
    replies: Json | None
    project: str
    request: NewEvaluation
    models: dict[str, str]
    evaluation_spent: Spending
    subject: str | None  # in a judging, the evaluation whose episode this trial rates

    def opening(self) -> OpenTrial:
        """The request that starts its episode, or takes it over."""
        return OpenTrial(
            **self.part.model_dump(exclude={"name"}),
            **{name: getattr(self, name) for name in ("project", "evaluation", "seed", "trial", "previous")},
            **self.request.model_dump(include={"split", "dataset", "tags"}),
            agent=self.request.label,
        )

    def failed_start(self, error: str) -> Json:
        """The row to store if the environment cannot start it: an errored episode with no steps."""
        now = datetime.now(UTC)
        fields = self.opening().model_dump(exclude={"previous", "dataset"})
        fields |= dict(errored(Progress(), "environment", error))
        empty: Json = {"first_observation": {}, "steps": [], "state": {}, "invalid_steps": 0, "usage": Usage()}
        return row_of(dict(EpisodeRecord(id=self.episode_id, **fields, **empty, created_at=now, ended_at=now)), [])


class Checkpoint(NamedTuple):
    """What a worker saves about a trial while it plays it."""

    trial: Trial
    spent: Spending
    replies: Json | None = None  # model replies that are paid for and are not part of a step yet
    has_stepped: bool = False  # it has made progress, so its earlier failures no longer count


class Demand(NamedTuple):
    """An evaluation that has trials waiting."""

    evaluation: str
    project: str
    models: Collection[str]
    waiting: int
    running: int
    projects: int  # how many projects have an active evaluation
    is_starved: bool  # it has waited a while for its next lease


Room = Callable[[Demand], int]  # how many more of an evaluation's trials a worker may take


class TrialQueue:
    """The trials of the evaluations that belong to `owner`."""

    def __init__(self, database: Database, owner: str, lease_seconds: float) -> None:
        self._database = database
        self._lease_seconds = lease_seconds
        self._is_ours = IS_ACTIVE & (evaluations.c.owner == owner)
        self._demand = _demand(self._is_ours)
        self._last_outage_at = 0.0  # when the database was last unavailable

    def is_idle(self) -> bool:
        """True if no evaluation of any owner is active and no trial is running."""
        with self._transaction() as connection:
            return not connection.scalar(_ANY_WORK)

    def demand(self) -> list[Demand]:
        """In the order of their turns: first the project, and then the evaluation, that has the fewest running."""
        with self._database.begin() as connection:
            return self._read_demand(connection)

    def lease(self, most: int, room: Room = lambda demand: demand.waiting) -> list[Trial]:
        """Lease up to `most` trials of the first evaluation in turn for which there is room."""
        while True:
            with self._database.begin() as connection:
                if not (due := [(each, free) for each in self._read_demand(connection) if (free := room(each)) > 0]):
                    return []
                chosen, free = due[0]
                contenders = sum(each.project == chosen.project for each, _ in due)
                if leased := self._lease_from(connection, chosen.evaluation, max(1, min(most, free) // contenders)):
                    return leased

    def lease_of(self, evaluation_id: str, most: int) -> list[Trial]:
        """Lease up to `most` trials of one evaluation. Those whose leases have expired come first."""
        self._requeue(_IS_RUNNING & (trials.c.evaluation == evaluation_id) & (trials.c.deadline < time.time()), 0, 0)
        with self._database.begin() as connection:
            return self._lease_from(connection, evaluation_id, most)

    def _read_demand(self, connection: Connection) -> list[Demand]:
        since = time.time() - _STARVED_SECONDS
        return [
            Demand._make((*row[:6], max(row.served_at, row.created_at.timestamp()) < since))
            for row in connection.execute(self._demand)
        ]

    def _lease_from(self, connection: Connection, evaluation_id: str, most: int) -> list[Trial]:
        # This update locks the evaluation's row, so workers lease from it one at a time.
        this = update(evaluations).where(evaluations.c.id == evaluation_id, IS_ACTIVE)
        row = connection.execute(this.values(status="running", served_at=time.time()).returning(evaluations)).first()
        if row is None:
            return []
        request = NewEvaluation.model_validate(row.request)
        held = {"status": "running", "deadline": time.time() + self._lease_seconds}
        columns = [column for column in trials.c if column.name not in held]

        again = select(trials.c.episode_id).where(trials.c.evaluation == evaluation_id, _IS_READY).limit(most)
        resume = update(trials).where(trials.c.episode_id.in_(again), _IS_READY)
        resumed = connection.execute(resume.values(**held, lease=trials.c.lease + 1).returning(*columns))
        leased = [each._asdict() for each in resumed]
        numbers = range(row.started, min(row.total, row.started + most - len(leased)))
        if fresh := [_new_trial(evaluation_id, request, len(row.plan), number) for number in numbers]:
            connection.execute(insert(trials), [each | held for each in fresh])
            connection.execute(this.values(started=numbers.stop))
        shared = {
            "project": row.project,
            "subject": row.subject,
            "request": request,
            "models": model_names(row),
            "evaluation_spent": Spending(row.tokens, row.cost),
        }
        return [
            Trial(**{**each, **shared, "part": EvaluationTask(**row.plan[each["part"]])}) for each in leased + fresh
        ]

    def renew(self, held: Collection[Trial]) -> set[tuple[str, int]]:
        """Extend these leases, and return the (episode id, lease) of those whose trials should go on.

        The lease of a stopped evaluation's trial is extended too, so that the request in flight can be stored.
        """
        statement = update(trials).where(in_order(_held(held))).values(deadline=time.time() + self._lease_seconds)
        ours = select(evaluations.c.id).where(self._is_ours, evaluations.c.id.in_({each.evaluation for each in held}))
        with self._transaction() as connection:
            rows = connection.execute(statement.returning(*trials.c["episode_id", "lease", "evaluation"])).all()
            active = set(connection.scalars(ours))
        return {(row.episode_id, row.lease) for row in rows if row.evaluation in active}

    def save(self, evaluation_id: str, checkpoints: Collection[Checkpoint]) -> Spending:
        """Save the trials' spending and replies in one transaction, and return the evaluation's total."""
        totals = {each.trial.episode_id: each.spent for each in sorted(checkpoints, key=lambda each: each.spent)}
        rows = [
            {"episode": trial.episode_id, "holder": trial.lease, "kept": replies, "has_stepped": has_stepped}
            for trial, _, replies, has_stepped in checkpoints
        ]
        with self._transaction() as connection:
            total = spending.record(connection, evaluation_id, totals)
            connection.execute(_CHECKPOINT, rows)
        return total

    def release(self, *held: Trial, delay: float = 0, failed: bool = False) -> None:
        if held:
            self._requeue(_held(held), delay, int(failed))

    def requeue_expired(self, own: Collection[Trial] = ()) -> None:
        """Requeue trials with expired leases, except `own`. An expiry during an outage is not counted as a failure."""
        if time.time() > self._last_outage_at + _GRACE_SECONDS:
            is_after_outage = trials.c.deadline > self._last_outage_at + self._lease_seconds
            is_other = trials.c.episode_id.not_in([each.episode_id for each in own])
            self._requeue(_IS_RUNNING & (trials.c.deadline < time.time()) & is_other, 0, cast(is_after_outage, Integer))

    def requeue_orphans(self) -> None:
        """Called when a local process starts. Any trial that is running belonged to its previous run."""
        self._requeue(_IS_RUNNING & trials.c.evaluation.in_(select(evaluations.c.id).where(self._is_ours)), 0, 1)

    def _requeue(self, which: ColumnElement[bool], delay: float, failures: int | ColumnElement[int]) -> None:
        changes = {"status": "queued", "deadline": time.time() + delay, "failures": trials.c.failures + failures}
        with self._transaction() as connection:
            connection.execute(update(trials).where(in_order(which)).values(changes))

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self._database.begin() as connection:
                yield connection
        except Unavailable:
            self._last_outage_at = time.time()
            raise


def finish(connection: Connection, stored: Sequence[Json]) -> None:
    """Mark the trials of these newly stored episodes as done, and count whatever their workers did not save."""
    by_evaluation: dict[str, dict[str, Spending]] = defaultdict(dict)
    for row in stored:
        if row["evaluation"]:
            by_evaluation[row["evaluation"]][row["id"]] = Spending.of([SimpleNamespace(**row)])
    for evaluation_id, totals in sorted(by_evaluation.items()):
        spending.record(connection, evaluation_id, totals)
        connection.execute(update(trials).where(trials.c.episode_id.in_(totals)).values(status="done"))


def _new_trial(evaluation_id: str, request: NewEvaluation, parts: int, number: int) -> dict[str, Any]:
    """Tasks alternate and repeats come last, so that a partly run evaluation is a fair sample of the whole."""
    rest, part = divmod(number, parts)
    repeat, offset = divmod(rest, request.episodes)
    place = {"evaluation": evaluation_id, "part": part, "seed": request.seed + offset, "trial": repeat}
    counters = {"lease": 1, "failures": 0, "tokens": 0, "cost": 0}
    return {"episode_id": uuid.uuid4().hex, **place, **counters, "previous": None, "replies": None}


def _demand(which: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    """Those of these evaluations that have trials waiting, in turn. The first columns are the fields of `Demand`."""
    counts = select(
        trials.c.evaluation,
        func.count().filter(_IS_RUNNING).label("running"),
        func.count().filter(_IS_READY).label("ready"),
    )
    unfinished = counts.where(IS_UNFINISHED).group_by(trials.c.evaluation).subquery()
    running, project = func.coalesce(unfinished.c.running, 0), evaluations.c.project
    waiting = evaluations.c.total - evaluations.c.started + func.coalesce(unfinished.c.ready, 0)
    columns = select(
        *evaluations.c["id", "project", "models", "served_at", "created_at"],
        running.label("running"),
        waiting.label("waiting"),
        func.sum(running).over(partition_by=project).label("project_running"),
        func.max(evaluations.c.served_at).over(partition_by=project).label("project_served_at"),
        select(func.count(project.distinct())).where(which).correlate(None).scalar_subquery().label("projects"),
    )
    each = columns.outerjoin(unfinished, unfinished.c.evaluation == evaluations.c.id).where(which).subquery().c
    chosen = select(*each["id", "project", "models", "waiting", "running", "projects", "served_at", "created_at"])
    turns = each.project_running, each.project_served_at, each.running, each.served_at
    return chosen.where(each.waiting > 0).order_by(*turns)


def in_order(which: ColumnElement[bool]) -> ColumnElement[bool]:
    """The same trials, locked in order of id, so that two writers cannot deadlock."""
    locked = select(trials.c.episode_id).where(which).order_by(trials.c.episode_id).with_for_update()
    return trials.c.episode_id.in_(locked.correlate(None))


def _held(leases: Collection[Trial]) -> ColumnElement[bool]:
    pairs = [(each.episode_id, each.lease) for each in leases]
    return _IS_RUNNING & tuple_(trials.c.episode_id, trials.c.lease).in_(pairs)
