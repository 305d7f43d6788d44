"""Deletes stored episodes. An evaluation is deleted entirely or not at all, so its scores never change."""

from collections import Counter

from sqlalchemy import ColumnElement, Connection, and_, bindparam, delete, exists, func, select, update

from opsgym.api.analytics import Deletion
from opsgym.api.history import DeleteQuery
from opsgym.errors import InvalidInput
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.episodes import History
from opsgym_storage.sql.evaluations import IS_ACTIVE, IS_JUDGING, IS_UNFINISHED
from opsgym_storage.sql.filters import LISTS, Selection, marks_of
from opsgym_storage.sql.judgings import delete_judgings
from opsgym_storage.sql.tables import episodes, evaluations, marks, trials

_BATCH = 500

_IN_EVALUATION = exists().where(evaluations.c.id == episodes.c.evaluation)
# An unfinished retry continues from the steps of its errored episode, so that episode must be kept.
_IS_RETRY = IS_UNFINISHED & trials.c.previous.is_not(None)
_IS_DELETABLE = ~_IN_EVALUATION & episodes.c.id.not_in(select(trials.c.previous).where(_IS_RETRY))
_STORED = select(func.count()).where(episodes.c.evaluation == evaluations.c.id).correlate(evaluations).scalar_subquery()


def delete_episodes(database: Database, project: str, query: DeleteQuery) -> Deletion:
    """If this is interrupted, repeating the call deletes the rest."""
    if not (query.given() or query.all):
        detail = "With no filter this would delete every episode. To mean that, set `all` (--all in the CLI)."
        raise InvalidInput("no_filter", detail)
    selection = Selection(project, query)
    with database.begin() as connection:
        plan, whole = _plan(connection, selection, query)
    if not query.confirm:
        return plan
    # Evaluations go first, each in one transaction, so that none is ever read with some of its episodes gone.
    plan.evaluations = sum(_delete_evaluation(database, selection, each) for each in whole)
    deletable = selection.select(*episodes.c["id", "ended_at"]).where(_IS_DELETABLE)
    batches = History(database).batches(selection, deletable, "newest", _BATCH)
    plan.episodes = sum(_delete_batch(database, [row.id for row in rows]) for rows in batches)
    return plan


def _plan(connection: Connection, selection: Selection, query: DeleteQuery) -> tuple[Deletion, list[str]]:
    """Returns the counts of what would be deleted and kept, and the ids of the evaluations to delete."""
    by_evaluation = selection.select(episodes.c.evaluation, func.count()).group_by(episodes.c.evaluation)
    matched: Counter[str | None] = Counter(dict(connection.execute(by_evaluation).all()))
    touched: ColumnElement[bool] = evaluations.c.id.in_(selection.select(episodes.c.evaluation).correlate(None))
    if query.given() <= {"evaluation", "before"}:  # the filters that an evaluation with no episode can pass
        named = [evaluations.c.id == query.evaluation] if query.evaluation else []
        old = [evaluations.c.ended_at < query.before] if query.before else []
        touched |= and_(evaluations.c.project == selection.project, *named, *old)
    statement = select(evaluations.c.id, IS_ACTIVE.label("active"), _STORED.label("stored")).where(touched, ~IS_JUDGING)
    whole, active, partial = [], 0, 0
    for row in connection.execute(statement):
        if row.active:
            active += matched[row.id]
        elif matched[row.id] < row.stored:
            partial += matched[row.id]
        else:
            whole.append(row.id)
    retried = selection.select(trials.c.evaluation, func.count()).where(trials.c.previous == episodes.c.id, _IS_RETRY)
    needed = connection.execute(retried.group_by(trials.c.evaluation))
    active += sum(count for evaluation, count in needed if evaluation not in whole)
    deleted = matched.total() - active - partial
    counts = {"episodes": deleted, "evaluations": len(whole), "kept_active": active, "kept_partial": partial}
    return Deletion(deleted=query.confirm, **counts), whole


def _delete_evaluation(database: Database, selection: Selection, evaluation_id: str) -> bool:
    """Skips an evaluation that was resumed after it was counted. The update locks its row against a resume."""
    this = evaluations.c.id == evaluation_id
    matched = selection.select(func.count()).where(episodes.c.evaluation == evaluation_id)
    with database.begin() as connection:
        held = connection.execute(update(evaluations).where(this, ~IS_ACTIVE).values(served_at=0)).rowcount
        if not held or connection.scalar(matched) != connection.scalar(select(_STORED).where(this)):
            return False
        delete_judgings(connection, evaluation_id)
        connection.execute(delete(trials).where(trials.c.evaluation == evaluation_id))
        connection.execute(delete(evaluations).where(this))
    return True


def _delete_batch(database: Database, ids: list[str]) -> int:
    # The rows are locked in order of id, so that two deleters cannot deadlock.
    locked = select(episodes.c.id).where(episodes.c.id.in_(ids)).order_by(episodes.c.id).with_for_update()
    statement = delete(episodes).where(episodes.c.id.in_(locked.correlate(None)))
    with database.begin() as connection:
        rows = connection.execute(statement.returning(*episodes.c["project", "ended_at", "id"], *LISTS.values())).all()
        if indexed := [mark for row in rows for mark in marks_of(row._mapping)]:
            connection.execute(delete(marks).where(*(column == bindparam(column.name) for column in marks.c)), indexed)
    return len(rows)
