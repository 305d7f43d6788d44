"""Evaluations in SQL: submitting, stopping and resuming them."""

import time
import uuid
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from pydantic import SecretStr
from sqlalchemy import ColumnElement, Connection, Update, bindparam, case, delete, exists, func, select, update

from opsgym.api.evaluations import ACTIVE, Caps, EvaluationTask, NewEvaluation, Status
from opsgym.errors import Conflict, NotFound, OpsgymError
from opsgym.settings import ModelEndpoint
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.tables import episodes, evaluations, trials, verdicts

SHARED = ""  # the owner of an evaluation that any worker on the broker may run
EXTERNAL = "external"  # the owner of one whose trials are claimed over REST. No worker has this name
IS_EXTERNAL = evaluations.c.owner == EXTERNAL
IS_ACTIVE = evaluations.c.status.in_(ACTIVE)
IS_JUDGING = evaluations.c.subject.is_not(None)  # judgings.py explains these rows
IS_UNFINISHED = trials.c.status.in_(("queued", "running"))

_IS_SET_ASIDE = trials.c.status == "set_aside"
_SET_ASIDE = (
    "The database refused some of its episodes, so its scores leave them out. They are kept, and the worker's log has "
    "the cause. Fix that, then resume it."
)
_BATCH = 1000
_TAKEOVER_SECONDS = 3  # a live process renews its leases every second


def model_names(row: Any) -> dict[str, str]:
    """Maps each agent that is a model to the model's name at its endpoint."""
    if external := row.request.get("external"):
        return dict(external["models"])
    return {name: each["model"] for name, each in row.models.items()}


class Evaluations:
    """`owner` names the one process that runs what is submitted or resumed here, unless it is `SHARED`."""

    def __init__(self, database: Database, owner: str = SHARED) -> None:
        self._database = database
        self._owner = owner

    def add(
        self,
        project: str,
        request: NewEvaluation,
        plan: list[EvaluationTask],
        models: Mapping[str, ModelEndpoint],
        key: str | None = None,
        **judging: str,
    ) -> str:
        """Returns the new evaluation's id, or the id of the one that this project already submitted under `key`.

        `judging` has the extra columns that make the row a judging.
        """
        evaluation_id = uuid.uuid4().hex
        owner = EXTERNAL if request.external else self._owner
        row = {"id": evaluation_id, "project": project, "key": key or evaluation_id, "owner": owner}
        row |= {"agent": request.label, "status": "queued", **judging}
        endpoints = {name: _without_secrets(each) for name, each in models.items()}
        what = {"request": request, "plan": plan, "models": endpoints}
        counters = dict.fromkeys(("started", "served_at", "tokens", "cost"), 0)
        size = {"total": len(plan) * request.episodes * request.trials, "created_at": datetime.now(UTC)}
        with self._database.begin() as connection:
            connection.execute(self._database.insert_new(evaluations).values({**row, **what, **counters, **size}))
            stored = connection.execute(select(evaluations).filter_by(project=project, key=row["key"])).one()
        # Caps are left out because a resume may have raised them since.
        if NewEvaluation(**stored.request).replace(**dict(Caps())) != request.replace(**dict(Caps())):
            raise Conflict("idempotency_key_reused", "This Idempotency-Key was used for a different evaluation.")
        return str(stored.id)

    def endpoints(self, evaluation_id: str) -> dict[str, ModelEndpoint]:
        """The evaluation's models as they were configured when it was submitted. The API never shows these."""
        with self._database.begin() as connection:
            found = connection.scalar(select(evaluations.c.models).filter_by(id=evaluation_id))
        return {name: ModelEndpoint(**each) for name, each in (found or {}).items()}

    def resume(self, evaluation_id: str, caps: Caps) -> None:
        """Run the evaluation again, and retry its errored trials. Concurrent calls have the effect of one."""
        this = update(evaluations).where(evaluations.c.id == evaluation_id)
        with self._database.begin() as connection:
            # This first write locks the row, so a concurrent resume finds no errored trial left.
            row = connection.execute(this.values(served_at=0).returning(evaluations)).first()
            if row is None:
                raise NotFound("unknown_evaluation", "That evaluation has been deleted.")
            retry = _retry_unrated if row.subject else _retry_errored
            if not retry(connection, evaluation_id) and row.status == "completed":
                return
            # A set-aside trial is played again only if its episode is gone from Redis.
            own_trials = update(trials).where(trials.c.evaluation == evaluation_id)
            waiting = own_trials.where(_IS_SET_ASIDE | (trials.c.status == "queued"))
            connection.execute(waiting.values(status="queued", failures=0, deadline=0))
            if row.owner not in (SHARED, self._owner):
                # The owner may have been killed. If it is alive, it renews the leases and then releases the trials.
                soon = time.time() + _TAKEOVER_SECONDS
                held = own_trials.where(trials.c.status == "running")
                connection.execute(
                    held.values(failures=0, deadline=case((trials.c.deadline > soon, soon), else_=trials.c.deadline))
                )
            keeps_owner = row.owner == EXTERNAL or (row.status in ACTIVE and row.owner == SHARED)
            connection.execute(
                this.values(
                    request=row.request | caps.model_dump(exclude_unset=True),
                    owner=row.owner if keeps_owner else self._owner,
                    status="running" if row.started else "queued",
                    error=None,
                    error_code=None,
                    ended_at=None,
                )
            )

    def is_active(self, evaluation_id: str) -> bool:
        return self._is(evaluation_id, IS_ACTIVE)

    def is_external(self, evaluation_id: str) -> bool:
        return self._is(evaluation_id, IS_EXTERNAL)

    def _is(self, evaluation_id: str, which: ColumnElement[bool]) -> bool:
        with self._database.begin() as connection:
            return connection.execute(select(exists().where(evaluations.c.id == evaluation_id, which))).scalar_one()

    def fail(self, evaluation_id: str, error: OpsgymError) -> None:
        self._close("failed", evaluations.c.id == evaluation_id, error)

    def cancel(self, evaluation_id: str, reason: OpsgymError | None = None) -> None:
        self._close("cancelled", evaluations.c.id == evaluation_id, reason)

    def cancel_owned(self) -> None:
        self._close("cancelled", evaluations.c.owner == self._owner)

    def set_aside(self, episode_ids: Collection[str]) -> None:
        """Stop waiting for these episodes' trials. If an episode is stored later, its trial still becomes done."""
        ids = sorted(episode_ids)
        for start in range(0, len(ids), _BATCH):
            which = trials.c.episode_id.in_(ids[start : start + _BATCH]) & (trials.c.status != "done")
            with self._database.begin() as connection:
                connection.execute(update(trials).where(which).values(status="set_aside"))

    def complete_finished(self) -> None:
        unfinished = exists().where(trials.c.evaluation == evaluations.c.id, IS_UNFINISHED)
        finished = (evaluations.c.started == evaluations.c.total) & ~unfinished
        due = select(*evaluations.c["id", "subject"]).where(IS_ACTIVE, finished).order_by(evaluations.c.id)
        with self._database.begin() as connection:
            # The rows are locked first, so the check below sees the trials that a concurrent resume has queued.
            for evaluation_id, subject in connection.execute(due.with_for_update()).all():
                error = (_judging_failure if subject else _failure)(connection, evaluation_id)
                this = (evaluations.c.id == evaluation_id) & finished
                connection.execute(_closing("failed" if error else "completed", this, error))

    def _close(self, status: Status, which: ColumnElement[bool], error: OpsgymError | None = None) -> None:
        with self._database.begin() as connection:
            connection.execute(_closing(status, which, error))


def _closing(status: Status, which: ColumnElement[bool], error: OpsgymError | None) -> Update:
    why = {"error": error and error.detail, "error_code": error and error.code}
    return update(evaluations).where(IS_ACTIVE, which).values(status=status, ended_at=datetime.now(UTC), **why)


def _failure(connection: Connection, evaluation_id: str) -> OpsgymError | None:
    """The error of an evaluation that has no trial left to run, or None if it completed."""
    if connection.scalar(select(exists().where(trials.c.evaluation == evaluation_id, _IS_SET_ASIDE))):
        return OpsgymError("episodes_set_aside", _SET_ASIDE)
    is_its = episodes.c.evaluation == evaluation_id
    if connection.scalar(select(exists().where(is_its, episodes.c.score.is_not(None)))):
        return None
    errors = select(episodes.c.error).where(is_its).group_by(episodes.c.error)
    commonest = connection.scalar(errors.order_by(func.count().desc()).limit(1)) or ""
    return OpsgymError("no_trial_graded", f"No trial was graded. {commonest}".strip())


def _judging_failure(connection: Connection, judging_id: str) -> OpsgymError | None:
    """A judging has failed if it has verdicts, and none of them has ratings."""
    errors = select(verdicts.c.error).filter_by(judging=judging_id).group_by(verdicts.c.error)
    rated_first = errors.order_by(verdicts.c.error.is_not(None), func.count().desc())
    error = connection.scalar(rated_first.limit(1))
    return OpsgymError("no_episode_rated", f"No episode was rated. {error}") if error else None


def _retry_unrated(connection: Connection, judging_id: str) -> bool:
    """Queue the trials whose verdicts have no ratings, and those whose episodes were missing or errored."""
    connection.execute(delete(verdicts).where(verdicts.c.judging == judging_id, verdicts.c.error.is_not(None)))
    unrated = update(trials).filter_by(evaluation=judging_id, status="unrated")
    return bool(connection.execute(unrated.values(status="queued")).rowcount)


def _retry_errored(connection: Connection, evaluation_id: str) -> bool:
    """An errored episode stays in the history, but leaves the evaluation, so each trial still has one result."""
    errored = update(episodes).filter_by(evaluation=evaluation_id, ending="errored")
    ids = connection.scalars(errored.values(evaluation=None, trial=None).returning(episodes.c.id)).all()
    if ids:
        again = update(trials).where(trials.c.episode_id == bindparam("old"))
        again = again.values(
            episode_id=bindparam("new"), previous=bindparam("old"), status="queued", failures=0, deadline=0
        )
        connection.execute(again, [{"old": each, "new": uuid.uuid4().hex} for each in ids])
    return bool(ids)


def _without_secrets(endpoint: ModelEndpoint) -> ModelEndpoint:
    """The endpoint without its headers' values, and without the parts of its URL that can hold a secret."""
    parts = urlsplit(endpoint.base_url)
    query = urlencode([pair for pair in parse_qsl(parts.query) if pair[0] == "api-version"])
    url = parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query).geturl()
    return endpoint.replace(base_url=url, extra_headers=dict.fromkeys(endpoint.extra_headers, SecretStr("")))
