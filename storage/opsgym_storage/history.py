"""Finished episodes in SQL."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from sqlalchemy import Column, Connection, Row, func, select, tuple_, update
from sqlalchemy.exc import IntegrityError

from opsgym.choices import Sort
from opsgym.types import Json
from opsgym.wire.episodes import EpisodeRecord, Usage
from opsgym.wire.history import EpisodePage, PageQuery, Score, StoredEpisode
from opsgym_storage import traits
from opsgym_storage.bulk import Packed, Packer
from opsgym_storage.cursors import cursor_at, moment, place_of
from opsgym_storage.database import Database
from opsgym_storage.selection import Query, Selection, marks_of
from opsgym_storage.tables import episodes, evaluations, identity, marks, trials

_EPISODES, _MARKS = Packer(episodes), Packer(marks)
_GRADE = ("score", "success", "breakdown")
_SORTS: dict[Sort, tuple[str, bool]] = {  # the column, and whether it descends
    "newest": ("ended_at", True),
    "oldest": ("ended_at", False),
    "best": ("score", True),
    "worst": ("score", False),
    "longest": ("step_count", True),
    "shortest": ("step_count", False),
}
_READERS: dict[str, Callable[[str], Any]] = {
    "ended_at": moment,
    "score": TypeAdapter(Score).validate_strings,
    "step_count": TypeAdapter(Annotated[int, Field(ge=0, lt=2**31)]).validate_strings,
}


def columns_of(model: type[EpisodeRecord | StoredEpisode]) -> list[Column[Any]]:
    return [column for column in episodes.c if column.name in (*model.model_fields, *_GRADE, *Usage.model_fields)]


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def identity(self) -> str:
        with self._database.begin() as connection:
            return str(connection.execute(select(identity.c.id)).scalar_one())

    def add(self, records: Iterable[EpisodeRecord]) -> None:
        """Store episodes, once each. A trial is done exactly when its episode is stored."""
        setup_of, of_trials = cache(self._setup), []
        rows: dict[Packer, list[Packed]] = {_EPISODES: [], _MARKS: []}
        for record in records:  # packed one by one, since a batch of parsed episodes would not fit a processor's cache
            row = _row(record) | {"setup": record.evaluation and setup_of(record.evaluation)}
            rows[_EPISODES].append(_EPISODES.pack(row))
            rows[_MARKS] += map(_MARKS.pack, marks_of(row))
            if record.evaluation:
                of_trials.append(record.id)
        if not self._database.is_sqlite:
            with suppress(IntegrityError):  # some were stored by an archiver that then died
                self._write(Packer.copy, rows, of_trials)
                return
        self._write(self._insert_new, rows, of_trials)

    def _write(
        self,
        write: Callable[[Packer, Connection, list[Packed]], None],
        rows: dict[Packer, list[Packed]],
        of_trials: list[str],
    ) -> None:
        with self._database.begin() as connection:
            for packer, packed in rows.items():
                if packed:
                    write(packer, connection, packed)
            if of_trials:
                done = update(trials).where(trials.c.episode_id.in_(sorted(of_trials))).values(status="done")
                connection.execute(done)

    def _insert_new(self, packer: Packer, connection: Connection, rows: list[Packed]) -> None:
        connection.execute(self._database.insert_new(packer.table), list(map(packer.unpack, rows)))

    def _setup(self, evaluation_id: str) -> str | None:
        statement = select(*evaluations.c["request", "models"]).where(evaluations.c.id == evaluation_id)
        with self._database.begin() as connection:
            row = connection.execute(statement).first()
        return traits.setup_digest(row.request, row.models) if row else None

    def get(self, episode_id: str) -> EpisodeRecord | None:
        with self._database.begin() as connection:
            row = connection.execute(select(*columns_of(EpisodeRecord)).where(episodes.c.id == episode_id)).first()
        return EpisodeRecord(**fields_of(row)) if row else None

    def page(self, project: str, query: PageQuery) -> EpisodePage:
        selection = Selection(project, query)
        statement = selection.select(*columns_of(StoredEpisode))
        rows, cursor = self._page(selection, statement, query.sort, query.cursor, query.limit)
        return EpisodePage(items=[StoredEpisode(**fields_of(row)) for row in rows], next_cursor=cursor)

    def batches(self, selection: Selection, statement: Query, sort: Sort, size: int) -> Iterator[Sequence[Any]]:
        """All the rows of one of `selection`'s statements. No transaction stays open between two batches."""
        cursor = None
        while True:
            rows, cursor = self._page(selection, statement, sort, cursor, size)
            yield rows
            if cursor is None:
                return

    def names(self, project: str, kind: str) -> Iterator[str]:
        """Every tag, tool or error that the project's episodes have, at one index look-up each."""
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
            place = place_of(cursor, sort, _READERS[name])
            statement = statement.where(tuple_(*key) < place if descends else tuple_(*key) > place)
        with self._database.begin() as connection:
            rows = connection.execute(statement.limit(size + 1)).all()
        if len(rows) <= size:
            return rows, None
        return rows[:size], cursor_at(getattr(rows[size - 1], name), rows[size - 1].id, sort)


def _row(record: EpisodeRecord) -> Json:
    row = dict(record)
    row["steps"] = row.pop("encoded_steps", record.steps)  # an `Outline` has them
    row["rules"] = traits.rules_digest(record.version, record.config, record.options)
    row |= {"tools": traits.tools_used(record), "errors": traits.errors_met(record)}
    return {**row.pop("grade"), **dict(row.pop("usage")), **row}


def fields_of(row: Row[Any]) -> Json:
    fields = row._asdict()
    grade = {name: fields.pop(name) for name in _GRADE}
    usage = {name: fields.pop(name) for name in Usage.model_fields}
    return {**fields, "grade": grade, "usage": usage}
