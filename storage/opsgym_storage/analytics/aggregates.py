"""Scores and failures for groups of stored episodes."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from opsgym.api.analytics import Aggregate, Aggregates, EnvSpec, ErrorCount, FailureGroup, Failures, TermMeans
from opsgym.api.history import GroupQuery
from opsgym.api.scores import CauseCount
from opsgym.types import DIGITS, Json
from opsgym_storage.analytics.causes import CauseCounter
from opsgym_storage.analytics.groups import Groups
from opsgym_storage.analytics.rollups import reading
from opsgym_storage.analytics.scores import scores_of, term_means
from opsgym_storage.analytics.sums import Sums, recount
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.filters import Selection

ItemT = TypeVar("ItemT")


def aggregate(
    database: Database, project: str, query: GroupQuery, most_groups: int, *, hide_private: bool = False
) -> Aggregates:
    items, rules = _summarise(
        database, Selection(project, query, hide_private=hide_private), query, most_groups, _scored
    )
    return Aggregates(items=items, rules=rules)


def failures(
    database: Database, project: str, query: GroupQuery, most_groups: int, *, hide_private: bool = False
) -> Failures:
    items, rules = _summarise(
        database, Selection(project, query, hide_private=hide_private), query, most_groups, _failed
    )
    return Failures(items=items, rules=rules)


def _summarise(
    database: Database,
    selection: Selection,
    query: GroupQuery,
    most: int,
    item: Callable[[Json, Sums, list[CauseCount]], ItemT],
) -> tuple[list[ItemT], dict[str, EnvSpec]]:
    groups = Groups.by(selection, query.by)
    with database.snapshot() as connection:
        kept = reading.sums_by(connection, selection, groups.keys)
        found, rules = groups.describe(connection, kept.examples if kept else groups.examples(connection, most), most)
        sums = kept.sums if kept else recount(connection, groups, with_errors=item is _failed)
        causes = CauseCounter(connection, sums.values())
    return [item(group, sums[key], causes.counts(sums[key])) for key, group in found.items()], rules


def _scored(group: Json, sums: Sums, causes: list[CauseCount]) -> Aggregate:
    return Aggregate(group=group, scores=scores_of(sums, causes))


def _failed(group: Json, sums: Sums, causes: list[CauseCount]) -> FailureGroup:
    graded = [row for row in sums.endings if row.ending != "errored"]
    failed: Counter[Any] = Counter()
    for row in graded:
        if not row.success:
            failed[row.ending] += row.stored
    lost, won = (term_means([row for row in sums.terms if row.success == success]) for success in (False, True))
    return FailureGroup(
        group=group,
        episodes=sum(row.stored for row in graded),
        failed=failed.total(),
        errored=sum(row.stored for row in sums.endings if row.ending == "errored"),
        lost=round(sum(each.lost for each in causes), DIGITS),
        causes=causes,
        endings=dict(sorted(failed.items())),
        errors=_error_counts(sums.errors),
        breakdown={name: TermMeans(failed=lost.get(name), succeeded=won.get(name)) for name in sorted(lost | won)},
    )


def _error_counts(rows: list[Any]) -> list[ErrorCount]:
    by_error = defaultdict(list)
    for row in rows:
        by_error[row.error].append(row)
    counts = [
        ErrorCount(
            error=error,
            episodes=sum(row.episodes for row in members),
            failed=sum(row.episodes for row in members if row.failed),
            example=min((not row.failed, row.example) for row in members)[1],
        )
        for error, members in by_error.items()
    ]
    return sorted(counts, key=lambda each: (-each.failed, -each.episodes, each.error))
