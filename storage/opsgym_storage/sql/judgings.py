"""Judgings and their verdicts in SQL.

A judging is one judge's run over one evaluation, its `subject`. It is a row of `evaluations` with the subject's plan
and size, and with the rubric as its system prompt. So it is queued, shared, capped, cancelled and resumed as an
evaluation is. Each of its trials rates the episode of the subject's trial with the same task, seed and repeat.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection, ScalarSelect, delete, func, insert, select, update

from opsgym.api.evaluations import Judging, Sampling, Spent
from opsgym.api.verdicts import Judge, JudgingSummary, Ratings, Verdict, VerdictCounts
from opsgym.errors import NotFound
from opsgym.settings import ModelEndpoint
from opsgym.types import DIGITS, Json
from opsgym_storage.sql import spending
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.evaluations import IS_JUDGING, IS_UNFINISHED, model_names
from opsgym_storage.sql.rows import digest
from opsgym_storage.sql.tables import episodes, evaluations, trials, verdicts
from opsgym_storage.sql.trials import Trial

_CRITERIA = tuple(Ratings.model_fields)
_JUDGE = (evaluations.c.agent.label("judge"), *evaluations.c["rubric", "setup"])


class JudgeResult(NamedTuple):
    """The result of asking the judge about one episode."""

    ratings: Ratings | None = None
    reason: str | None = None
    error: str | None = None
    answered: bool = False


def identify(name: str, endpoint: ModelEndpoint, sampling: Sampling, rubric: str) -> Judge:
    configured = endpoint.model_dump(
        include={"model", "temperature", "max_tokens", "api", "extra_body"}, exclude_defaults=True
    )
    asked = [configured, sampling.model_dump(exclude_none=True)]
    return Judge(judge=name, rubric=digest("b", rubric), setup=digest("j", [name, asked, rubric]))


class Judgings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, project: str, judging_id: str) -> Judging:
        statement = select(evaluations).filter_by(id=judging_id, project=project)
        with self._database.begin() as connection:
            if (row := connection.execute(statement.where(IS_JUDGING)).first()) is None:
                raise NotFound.by_id("unknown_judging", "judging", judging_id)
            summary = _summary(connection, row)
            tokens, cost = spending.total(connection, row.id)  # read last, so that it covers each verdict above
        return Judging(
            **dict(summary),
            **{name: row.request[name] for name in ("split", "sampling", "token_cap", "cost_cap")},
            evaluation=row.subject,
            model=model_names(row)[row.agent],
            rubric_text=row.request["system_prompt"],
            spent=Spent(tokens=tokens or None, cost=round(cost, DIGITS) or None),
            created_at=row.created_at,
            ended_at=row.ended_at,
        )

    def judges(self, project: str, evaluation_id: str | None) -> list[Judge]:
        """Each setup that has been used on this evaluation, or on any of the project's."""
        which = evaluations.c.subject == evaluation_id if evaluation_id else IS_JUDGING
        statement = select(*_JUDGE).where(evaluations.c.project == project, which).distinct().order_by(*_JUDGE)
        with self._database.begin() as connection:
            return [Judge(**row._asdict()) for row in connection.execute(statement)]

    def episode_for(self, trial: Trial) -> str | None:
        """The id of the graded episode that a judging's trial rates, if the subject has one."""
        own = select(trials.c.part).filter_by(episode_id=trial.episode_id).correlate(None).scalar_subquery()
        played = select(trials.c.episode_id).filter_by(
            evaluation=trial.subject, part=own, seed=trial.seed, trial=trial.trial
        )
        graded = select(episodes.c.id).where(episodes.c.id.in_(played), episodes.c.score.is_not(None))
        with self._database.begin() as connection:
            episode_id: str | None = connection.scalar(graded)
        return episode_id

    def finish(self, trial: Trial, episode_id: str | None, result: JudgeResult | None) -> None:
        """End a judging's trial and store its verdict, unless its lease is stale or its judging has been deleted.

        There is no `result` for an episode with no prose.
        """
        is_final = episode_id and (result is None or result.ratings)
        held = update(trials).filter_by(episode_id=trial.episode_id, lease=trial.lease).where(IS_UNFINISHED)
        ending = held.values(status="done" if is_final else "unrated", replies=None)
        with self._database.begin() as connection:
            if connection.execute(ending).rowcount and result:
                judge = connection.execute(select(*_JUDGE).where(evaluations.c.id == trial.evaluation)).one()
                row: Json = {"episode": episode_id, "judging": trial.evaluation, **judge._asdict(), **result._asdict()}
                connection.execute(insert(verdicts).values(**dict(row.pop("ratings") or {}), **row))


def summaries(connection: Connection, evaluation_id: str) -> list[JudgingSummary]:
    """One for each judge and rubric that has been used on this evaluation, oldest first."""
    statement = select(evaluations).filter_by(subject=evaluation_id).order_by(*evaluations.c["created_at", "id"])
    return [_summary(connection, row) for row in connection.execute(statement).all()]


def verdicts_of(connection: Connection, episode_ids: Collection[str]) -> dict[str, list[Verdict]]:
    found = defaultdict(list)
    statement = select(verdicts).where(verdicts.c.episode.in_(episode_ids)).order_by(*verdicts.c["judge", "setup"])
    for row in connection.execute(statement).mappings() if episode_ids else ():
        found[row["episode"]].append(Verdict(**row, ratings=None if row["error"] else Ratings(**row)))
    return found


def delete_judgings(connection: Connection, evaluation_id: str) -> None:
    """Delete an evaluation's judgings and their verdicts. A worker that is still rating then stores nothing."""
    lock = update(evaluations).filter_by(subject=evaluation_id).values(served_at=0)
    if ids := connection.scalars(lock.returning(evaluations.c.id)).all():
        for column in (trials.c.evaluation, verdicts.c.judging, evaluations.c.id):
            connection.execute(delete(column.table).where(column.in_(ids)))


def _summary(connection: Connection, row: Any) -> JudgingSummary:
    def count_trials(*statuses: str) -> ScalarSelect[int]:
        which = (trials.c.evaluation == row.id) & trials.c.status.in_(statuses)
        return select(func.count()).where(which).scalar_subquery()

    is_unrated = verdicts.c.error.is_not(None)
    kinds = [~is_unrated, is_unrated & verdicts.c.answered, is_unrated & ~verdicts.c.answered]
    figures = select(  # one statement, so the counts are consistent
        count_trials("running"),
        count_trials("done", "unrated"),
        *(func.count().filter(each) for each in kinds),
        *map(func.avg, verdicts.c[_CRITERIA]),
    ).where(verdicts.c.judging == row.id)
    running, ended, rated, unreadable, errored, *means = connection.execute(figures).one()
    counts = VerdictCounts(
        total=row.total,
        queued=row.total - ended - running,
        running=running,
        rated=rated,
        unreadable=unreadable,
        errored=errored,
        skipped=ended - rated - unreadable - errored,
    )
    rounded = {name: round(mean, DIGITS) for name, mean in zip(_CRITERIA, means, strict=True) if rated}
    fields = {name: getattr(row, name) for name in ("id", "rubric", "setup", "status", "error", "error_code")}
    return JudgingSummary(**fields, judge=row.agent, counts=counts, means=Ratings(**rounded) if rated else None)
