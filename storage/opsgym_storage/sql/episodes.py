"""Reads finished episodes from SQL, by id, in pages and in batches."""

import base64
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import count
from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from sqlalchemy import func, select, tuple_

from opsgym.api.episodes import EpisodeRecord
from opsgym.api.history import EpisodePage, PageQuery, Score, StoredEpisode
from opsgym.choices import Sort
from opsgym.errors import InvalidInput
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.evaluations import model_names
from opsgym_storage.sql.filters import Query, Selection
from opsgym_storage.sql.judgings import verdicts_of
from opsgym_storage.sql.rows import columns_of, fields_of
from opsgym_storage.sql.tables import episodes, evaluations, marks


def _parse_time(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


_WHOLE = select(*columns_of(EpisodeRecord))
_SORTS: dict[Sort, tuple[str, bool]] = {  # the column, and whether it descends
    "newest": ("ended_at", True),
    "oldest": ("ended_at", False),
    "best": ("score", True),
    "worst": ("score", False),
    "longest": ("step_count", True),
    "shortest": ("step_count", False),
}
_READERS: dict[str, Callable[[str], Any]] = {
    "ended_at": _parse_time,
    "score": TypeAdapter(Score).validate_strings,
    "step_count": TypeAdapter(Annotated[int, Field(ge=0, lt=2**31)]).validate_strings,
}


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, episode_id: str) -> EpisodeRecord | None:
        return next(self.whole([episode_id]), None)

    def whole(self, ids: Sequence[str]) -> Iterator[EpisodeRecord]:
        """The full records in the order of `ids`, without any that were deleted. One query reads them all."""
        with self._database.begin() as connection:
            rows = {row.id: row for row in connection.execute(_WHOLE.where(episodes.c.id.in_(ids)))}
            judged = verdicts_of(connection, rows)
        yield from (EpisodeRecord(**fields_of(rows.pop(each)), verdicts=judged[each]) for each in ids if each in rows)

    def models_of(self, evaluation_id: str | None) -> dict[str, str]:
        """For each of an evaluation's agents that is a model, its name at its endpoint."""
        with self._database.begin() as connection:
            row = connection.execute(select(evaluations).filter_by(id=evaluation_id)).first()
        return model_names(row) if row else {}

    def has_any(self, statement: Query) -> bool:
        with self._database.begin() as connection:
            return bool(connection.scalar(select(statement.exists())))

    def page(self, project: str, query: PageQuery, *, hide_private: bool = False) -> EpisodePage:
        selection = Selection(project, query, hide_private=hide_private)
        statement = selection.select(*columns_of(StoredEpisode))
        rows, cursor = self._page(selection, statement, query.sort, query.cursor, query.limit)
        with self._database.begin() as connection:
            judged = verdicts_of(connection, [row.id for row in rows])
        items = [StoredEpisode(**fields_of(row), verdicts=judged[row.id]) for row in rows]
        return EpisodePage(items=items, next_cursor=cursor)

    def batches(
        self, selection: Selection, statement: Query, sort: Sort, size: int, limit: int | None = None
    ) -> Iterator[Sequence[Any]]:
        """The rows of one of `selection`'s statements, up to `limit`. No transaction stays open between two batches."""
        cursor = None
        for done in range(0, limit, size) if limit else count(0, size):
            rows, cursor = self._page(selection, statement, sort, cursor, min(size, limit - done) if limit else size)
            yield rows
            if cursor is None:
                return

    def names(self, project: str, kind: str) -> Iterator[str]:
        """Every tag, tool, error or cause that the project's episodes have. Each costs one index lookup."""
        name: str | None = ""
        first = select(func.min(marks.c.name)).where(marks.c.project == project, marks.c.kind == kind)
        while True:
            with self._database.begin() as connection:
                name = connection.scalar(first.where(marks.c.name > name))
            if name is None:
                return
            yield name

    def _page(
        self, selection: Selection, statement: Query, sort: Sort, cursor: str | None, size: int
    ) -> tuple[Sequence[Any], str | None]:
        name, descends = _SORTS[sort]
        key = (selection.ended_at, selection.id) if name == "ended_at" else episodes.c[name, "id"]
        statement = statement.where(key[0].is_not(None)).order_by(*(each.desc() if descends else each for each in key))
        if cursor:
            place = decode_cursor(cursor, sort, _READERS[name])
            statement = statement.where(tuple_(*key) < place if descends else tuple_(*key) > place)
        with self._database.begin() as connection:
            rows = connection.execute(statement.limit(size + 1)).all()
        if len(rows) <= size:
            return rows, None
        return rows[:size], encode_cursor(getattr(rows[size - 1], name), rows[size - 1].id, sort)


def encode_cursor(value: object, row_id: str, sort: str = "newest") -> str:
    """A cursor holds the last row's sort value and id, so rows that arrive later do not shift the pages."""
    return base64.urlsafe_b64encode(f"{sort}|{value}|{row_id}".encode()).decode().rstrip("=")


def decode_cursor(cursor: str, sort: str = "newest", read: Callable[[str], Any] = _parse_time) -> tuple[Any, str]:
    try:
        made_for, value, row_id = base64.urlsafe_b64decode(cursor + "==").decode().split("|")
        if made_for == sort and row_id.isalnum():
            return read(value), row_id
    except (ValueError, OverflowError):
        pass
    detail = "That is not a cursor of this list. Pass a page's next_cursor unchanged, and keep the same sort."
    raise InvalidInput("invalid_cursor", detail)
