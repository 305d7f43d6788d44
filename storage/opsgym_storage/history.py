"""Finished episodes in SQL."""

from typing import Any

from sqlalchemy import Row, select, tuple_, update

from opsgym.types import Json
from opsgym.wire.episodes import EpisodeFilter, EpisodePage, EpisodeRecord, EpisodeSummary, Usage
from opsgym_storage.cursors import cursor_at, place_of
from opsgym_storage.database import Database
from opsgym_storage.tables import episodes, identity, trials

_GRADE = ("score", "success", "breakdown")
_SUMMARY = [column for column in episodes.c if column.name not in ("first_observation", "steps", "state")]


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def identity(self) -> str:
        with self._database.begin() as connection:
            return str(connection.execute(select(identity.c.id)).scalar_one())

    def add(self, records: list[EpisodeRecord]) -> None:
        """Store episodes, once each. A trial is done exactly when its episode is stored."""
        of_trials = sorted(record.id for record in records if record.evaluation)
        # With RETURNING, SQLAlchemy sends all the rows as one statement.
        statement = self._database.insert_new(episodes).returning(episodes.c.id)
        with self._database.begin() as connection:
            connection.execute(statement, [_row(record) for record in records])
            if of_trials:
                connection.execute(update(trials).where(trials.c.episode_id.in_(of_trials)).values(status="done"))

    def get(self, episode_id: str) -> EpisodeRecord | None:
        with self._database.begin() as connection:
            row = connection.execute(select(episodes).where(episodes.c.id == episode_id)).first()
        return EpisodeRecord(**_fields(row)) if row else None

    def page(self, project: str, query: EpisodeFilter) -> EpisodePage:
        """Newest first. The cursor is a place in that order, so later arrivals shift nothing."""
        wanted = query.model_dump(exclude={"limit", "cursor"}, exclude_none=True) | {"project": project}
        statement = select(*_SUMMARY).filter_by(**wanted).order_by(episodes.c.ended_at.desc(), episodes.c.id.desc())
        if query.cursor:
            statement = statement.where(tuple_(episodes.c.ended_at, episodes.c.id) < place_of(query.cursor))
        with self._database.begin() as connection:
            rows = connection.execute(statement.limit(query.limit + 1)).all()
        items = [EpisodeSummary(**_fields(row)) for row in rows[: query.limit]]
        return EpisodePage(
            items=items, next_cursor=cursor_at(items[-1].ended_at, items[-1].id) if len(rows) > query.limit else None
        )


def _row(record: EpisodeRecord) -> Json:
    row = dict(record)
    return {**row.pop("grade"), **dict(row.pop("usage")), **row}


def _fields(row: Row[Any]) -> Json:
    fields = row._asdict()
    grade = {name: fields.pop(name) for name in _GRADE}
    usage = {name: fields.pop(name) for name in Usage.model_fields}
    return {**fields, "grade": grade, "usage": usage}
