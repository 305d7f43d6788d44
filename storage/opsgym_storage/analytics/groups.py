"""Builds the GROUP BY queries that the other analytics modules share."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from sqlalchemy import ColumnElement, Connection, Integer, case, cast, func, literal_column, select

from opsgym.api.analytics import EnvSpec
from opsgym.choices import Dimension
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym_storage.sql.dialects import UtcDay, join_each
from opsgym_storage.sql.filters import GRADED, IS_FORK, LISTS, Query, Selection, names_of
from opsgym_storage.sql.tables import episodes

Key = tuple[Any, ...]

_DERIVED: dict[str, ColumnElement[Any]] = {
    "score": case(*((episodes.c.score >= tenth / 10, tenth / 10) for tenth in range(10, -1, -1))),
    "success": case((GRADED, episodes.c.success)),
    "day": UtcDay(episodes.c.ended_at),
    "fork": IS_FORK,
}


@dataclass(frozen=True)
class Groups:
    source: Query
    keys: dict[str, ColumnElement[Any]]

    @classmethod
    def of_evaluation(cls, evaluation_id: str) -> Self:
        source = select(episodes.c.id).select_from(episodes).where(episodes.c.evaluation == evaluation_id)
        return cls(source, {"env": episodes.c.env, "task": episodes.c.task})

    @classmethod
    def by(cls, selection: Selection, dimensions: Iterable[Dimension]) -> Self:
        """Always groups by environment, rules digest, split, fork and setup too, so only comparable scores are pooled.

        An episode is in the group of each tag, tool, error or cause that it has.
        """
        source, keys = selection.select(episodes.c.id), dict[str, ColumnElement[Any]]()
        for name in dict.fromkeys(("env", "rules", "split", "fork", *dimensions, "setup")):
            if name in LISTS:
                each, keys[name] = names_of(name)
                source = join_each(source, each, keep_empty=True)
            else:
                keys[name] = _DERIVED[name] if name in _DERIVED else episodes.c[name]
        return cls(source, keys)

    def where(self, *conditions: ColumnElement[bool]) -> Self:
        return replace(self, source=self.source.where(*conditions))

    def select(self, *sums: Any, within: Iterable[Any] = ()) -> Query:
        """A row for each group, or for each value of the named columns `within` it. It starts with the group's key."""
        parts = [*(column.label(f"key_{name}") for name, column in self.keys.items()), *within]
        statement = self.source.with_only_columns(*parts, *sums)
        return statement.group_by(*(literal_column(str(index + 1)) for index in range(len(parts))))

    def scenarios(self) -> Query:
        """A row for each scenario. `tries` counts its graded episodes, and `score` is their mean."""
        return self.select(
            func.count().label("stored"),
            func.count(episodes.c.score).label("tries"),
            func.sum(cast(episodes.c.success, Integer)).label("successes"),
            func.avg(episodes.c.score).label("score"),
            within=episodes.c["env", "task", "split", "seed"],
        )

    def fetch(self, connection: Connection, statement: Query) -> defaultdict[Key, list[Any]]:
        rows = defaultdict(list)
        for row in connection.execute(statement):
            rows[row[: len(self.keys)]].append(row)
        return rows

    def examples(self, connection: Connection, most: int) -> dict[Key, str]:
        """An episode of each group. It stops at one group more than `most`."""
        rows = connection.execute(self.select(func.min(episodes.c.id)).limit(most + 1))
        return {row[:-1]: row[-1] for row in rows}

    def describe(
        self, connection: Connection, examples: dict[Key, str], most: int
    ) -> tuple[dict[Key, Json], dict[str, EnvSpec]]:
        """The groups in order, each as the API shows it, and what each rules digest stands for."""
        if len(examples) > most:
            detail = f"That makes more than {most:,} groups (max_page_size). Add a filter, or group by less."
            raise InvalidInput("too_many_groups", detail)
        in_order = sorted(examples, key=lambda key: [(value is None, value) for value in key])
        found = {key: dict(zip(self.keys, key, strict=True)) for key in in_order}
        by_rules = {group["rules"]: examples[key] for key, group in found.items()}
        statement = select(*episodes.c["rules", *EnvSpec.model_fields]).where(episodes.c.id.in_(by_rules.values()))
        rules = {
            row.rules: EnvSpec(**row._asdict()) for row in connection.execute(statement.order_by(episodes.c.rules))
        }
        return found, rules
