"""Turns the history's filters into SQL. Every query on episodes starts here, and is limited to one project."""

import operator
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from opsgym.api.history import EpisodeFilter, PlayedFilter
from opsgym.api.scores import UNEXPLAINED
from opsgym.api.verdicts import Ratings
from opsgym.choices import DATASET_TASK
from opsgym_storage.sql.dialects import elements, entries
from opsgym_storage.sql.tables import episodes, marks, verdicts

Query = sa.Select[*tuple[Any, ...]]

# The most selective kind usually comes first, because the first one that a filter names picks the index.
LISTS = {"cause": episodes.c.losses, "error": episodes.c.errors, "tag": episodes.c.tags, "tool": episodes.c.tools}
GRADED = episodes.c.score.is_not(None)

_EQUAL = ("env", "task", "split", "seed", "rules", "agent", "setup", "evaluation", "parent", "success", "ending")
_BOUNDS = {"min_score": operator.ge, "max_score": operator.le, "after": operator.ge, "before": operator.lt}
_SELECTIVE = {"evaluation", "parent", "seed"}
_UNMARKED = ("cause", UNEXPLAINED)  # this means "no causes", so `marks` has no rows for it


def is_fork(table: sa.Table) -> sa.ColumnElement[bool]:
    """A trial's retry has a parent too, but its setup is an evaluation's, where a fork's is null or its player's."""
    return table.c.parent.is_not(None) & (table.c.setup.is_(None) | table.c.player.is_not(None))


IS_FORK = is_fork(episodes)


class Selection:
    """A project's episodes that pass a filter. Sort by `ended_at` and `id`, which belong to the index in use."""

    def __init__(self, project: str, query: PlayedFilter, *, hide_private: bool = False) -> None:
        self.project = project
        self._hide_private = hide_private
        wanted = query.model_dump(include={*EpisodeFilter.model_fields, "search"})
        self.filters = {name: value for name, value in wanted.items() if value not in (None, [])}
        self._names = [(kind, name) for kind in LISTS for name in self.filters.get(kind, ())]
        self._names.sort(key=_UNMARKED.__eq__)
        self._uses_marks = bool(self._names) and self._names[0] != _UNMARKED and _SELECTIVE.isdisjoint(self.filters)
        self.ended_at, self.id = (
            (marks.c.ended_at, marks.c.episode) if self._uses_marks else episodes.c["ended_at", "id"]
        )

    def select(self, *columns: Any) -> Query:
        source: sa.FromClause = episodes
        names, found = self._names, []
        if self._uses_marks:
            (kind, name), *names = names
            source = marks.join(episodes, episodes.c.id == marks.c.episode)
            found = [marks.c.project == self.project, marks.c.kind == kind, marks.c.name == name]
            if "agent" in self.filters:
                found.append(marks.c.ended_at.between(self._agent_time(sa.func.min), self._agent_time(sa.func.max)))
        return sa.select(*columns).select_from(source).where(*found, *self._conditions(names))

    def _agent_time(self, extreme: Any) -> sa.ColumnElement[Any]:
        """The agent's first or last `ended_at`. Most agents play for a short period, so this skips most of `marks`."""
        own = episodes.alias().c
        statement = sa.select(extreme(own.ended_at)).where(
            own.project == self.project, own.agent == self.filters["agent"]
        )
        return statement.scalar_subquery()

    def on(self, table: sa.Table) -> Iterator[sa.ColumnElement[bool]]:
        """The conditions that need only an equal value, on `episodes` or on a table with the same columns."""
        yield table.c.project == self.project
        if self._hide_private:
            yield (table.c.split != "private") & (table.c.task != DATASET_TASK)
        yield from (table.c[field] == value for field, value in self.filters.items() if field in _EQUAL)

    def _conditions(self, names: list[tuple[str, str]]) -> Iterator[sa.ColumnElement[bool]]:
        yield from self.on(episodes)
        for field, value in self.filters.items():
            if field in _BOUNDS:
                yield _BOUNDS[field](episodes.c.score if field.endswith("score") else self.ended_at, value)
        if "success" in self.filters:
            yield GRADED
        if text := self.filters.get("search"):
            ids = (each.startswith(text.lower(), autoescape=True) for each in episodes.c["id", "evaluation"])
            yield sa.or_(episodes.c.agent.icontains(text, autoescape=True), *ids)
        if not EpisodeFilter.ON_VERDICTS.isdisjoint(self.filters):
            yield sa.exists().where(verdicts.c.episode == episodes.c.id, *self._on_verdict())
        for kind, name in names:
            each, stored = _stored_names(kind)
            has_it = sa.exists().select_from(each).where(stored == name)
            no_causes = (episodes.c.score < 1) & (sa.cast(episodes.c.losses, sa.Text) == "{}")
            yield no_causes | has_it if (kind, name) == _UNMARKED else has_it

    def _on_verdict(self) -> Iterator[sa.ColumnElement[bool]]:
        wanted = self.filters
        ratings = [verdicts.c[name] for name in Ratings.model_fields if wanted.get("criterion", name) == name]
        if "judge" in wanted:
            yield (verdicts.c.setup == wanted["judge"]) | (verdicts.c.judge == wanted["judge"])
        if "rubric" in wanted:
            yield verdicts.c.rubric == wanted["rubric"]
        if "min_rating" in wanted:
            yield sa.and_(*(each >= wanted["min_rating"] for each in ratings))
        if "max_rating" in wanted:
            yield sa.or_(*(each <= wanted["max_rating"] for each in ratings))


def _stored_names(kind: str, source: sa.FromClause = episodes) -> tuple[sa.TableValuedAlias, sa.ColumnElement[Any]]:
    column = source.c[LISTS[kind].name]
    each = entries(column) if kind == "cause" else elements(column)
    return each, each.c.key if kind == "cause" else each.c.value


def names_of(kind: str, source: sa.FromClause = episodes) -> tuple[sa.TableValuedAlias, sa.ColumnElement[Any]]:
    """An episode's tags, tools, errors or causes as rows for an outer join, and the column that names each."""
    each, name = _stored_names(kind, source)
    return each, sa.func.coalesce(name, sa.case((source.c.score < 1, UNEXPLAINED))) if kind == "cause" else name


def lost_to(cause: sa.TableValuedAlias, source: sa.FromClause) -> sa.ColumnElement[float]:
    """The score that one of those causes cost. A grade with no causes loses all that it lacks to `unexplained`."""
    return sa.func.coalesce(sa.cast(cause.c.value, sa.Double), 1 - source.c.score)


def marks_of(row: Any) -> list[dict[str, Any]]:
    """The rows of `marks` for an episode, given its row as a mapping."""
    place = {"project": row["project"], "ended_at": row["ended_at"], "episode": row["id"]}
    return [{**place, "kind": kind, "name": name} for kind, column in LISTS.items() for name in row[column.name]]
