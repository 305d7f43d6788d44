"""The sums behind a group's figures, and the queries that count them from the episodes. Rollups keep the same sums."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Double, case, cast, exists, func, select

from opsgym.api.episodes import TOKEN_KINDS, Usage
from opsgym_storage.analytics.groups import Groups, Key
from opsgym_storage.sql.dialects import elements, entries, join_each
from opsgym_storage.sql.filters import GRADED, Query, lost_to, names_of
from opsgym_storage.sql.tables import episodes

USAGE_COUNTS = [name for name in Usage.model_fields if name != "cost_source"]
FAILED = GRADED & ~episodes.c.success

# A resume removes an errored episode from its evaluation. The retry plays the same scenario, and includes that
# episode's usage. A fork is no retry: it has no setup, or only that of its player.
_retry = episodes.alias("retry")
_SAME = ("project", "env", "rules", "split", "task", "seed", "agent", "setup")
_has_retry = exists().where(
    _retry.c.parent == episodes.c.id,
    _retry.c.player.is_(None),
    *(_retry.c[name].is_not_distinct_from(episodes.c[name]) for name in _SAME),
)
_IS_REPLACED = ~GRADED & episodes.c.evaluation.is_(None) & episodes.c.setup.is_not(None) & episodes.c.player.is_(None)
_RETRIED = case((_IS_REPLACED, _has_retry), else_=False)


@dataclass
class Sums:
    """Lists of rows, each with the columns of its query below. Several rows may stand for the same thing."""

    endings: list[Any] = field(default_factory=list)
    outcomes: list[Any] = field(default_factory=list)
    terms: list[Any] = field(default_factory=list)
    causes: list[Any] = field(default_factory=list)
    errors: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, parts: Iterable["Sums"]) -> "Sums":
        """The sums of these groups combined. The groups must have no scenario in common."""
        whole = cls()
        for part in parts:
            for name, rows in vars(part).items():
                getattr(whole, name).extend(rows)
        return whole


def recount(connection: Connection, groups: Groups, *, with_errors: bool = False) -> dict[Key, Sums]:
    """The database does the sums, so their cost in memory does not grow with a group."""
    queries = {"endings": _endings, "outcomes": _outcomes, "terms": _terms, "causes": _causes}
    found: defaultdict[Key, Sums] = defaultdict(Sums)
    for name, query in (queries | ({"errors": errors} if with_errors else {})).items():
        for key, rows in groups.fetch(connection, query(groups)).items():
            setattr(found[key], name, rows)
    return dict(found)


def _endings(groups: Groups) -> Query:
    """Episodes that lack a count of their usage are summed apart, because they make the group's count unknown."""
    columns = episodes.c
    lacks = [columns[name].is_(None) for name in USAGE_COUNTS if name not in TOKEN_KINDS]
    return groups.select(
        func.count().label("stored"),
        func.sum(columns.step_count).label("steps"),
        func.sum(columns.invalid_steps).label("invalid"),
        *(func.sum(columns[name]).label(name) for name in USAGE_COUNTS),
        within=[
            *columns["ending", "success", "cost_source"],
            _RETRIED.label("retried"),
            columns.step_count > 0,
            *lacks,
        ],
    )


def _outcomes(groups: Groups) -> Query:
    """Scenarios, grouped by how many of their episodes were stored, were graded and succeeded."""
    each = groups.scenarios().where(_RETRIED.is_not(True)).subquery().c
    group = *list(each)[: len(groups.keys)], each.stored, each.tries, each.successes
    score = func.coalesce(each.score, 0)
    sums = func.sum(score).label("total"), func.sum(score * score).label("squares")
    return select(*group, func.count().label("scenarios"), *sums).group_by(*group)


def _terms(groups: Groups) -> Query:
    """The sum and the count of each term of the grades' breakdowns."""
    term = entries(episodes.c.breakdown)
    sums = func.coalesce(func.sum(cast(term.c.value, Double)), 0).label("total"), func.count().label("grades")
    return join_each(groups.select(*sums, within=[term.c.key.label("name"), episodes.c.success]), term)


def _causes(groups: Groups) -> Query:
    """The score lost to each cause. Each scenario weighs the same, as it does in the mean score."""
    keys = [column.label(f"key_{name}") for name, column in groups.keys.items()]
    tries = func.count().over(partition_by=[episodes.c.seed, episodes.c.task, *groups.keys.values()])
    columns = *keys, *episodes.c["id", "score", "losses"], cast(tries, Double).label("tries")
    graded = groups.source.with_only_columns(*columns).where(GRADED).subquery()
    each, code = names_of("cause", graded)
    statement = Groups(select(graded), {name: graded.c[f"key_{name}"] for name in groups.keys}).select(
        func.count().label("episodes"),
        func.sum(lost_to(each, graded) / graded.c.tries).label("lost"),
        func.min(graded.c.id).label("example"),
        within=[code.label("code")],
    )
    return join_each(statement, each, keep_empty=True)


def errors(groups: Groups) -> Query:
    error = elements(episodes.c.errors)
    statement = groups.select(
        func.count().label("episodes"),
        func.min(episodes.c.id).label("example"),
        within=[error.c.value.label("error"), FAILED.label("failed")],
    )
    return join_each(statement, error)
