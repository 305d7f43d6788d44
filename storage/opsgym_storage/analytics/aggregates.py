"""Scores and failures for groups of stored episodes."""

from typing import Any

from sqlalchemy import case, func

from opsgym.api.analytics import Aggregate, Aggregates, ErrorCount, FailureGroup, Failures, TermMeans
from opsgym.api.history import GroupQuery
from opsgym.api.scores import CauseCount
from opsgym.types import DIGITS, Json
from opsgym_storage.analytics.causes import CauseSums
from opsgym_storage.analytics.groups import Groups
from opsgym_storage.analytics.scores import ScoreSums, term_means, terms
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.dialects import elements, join_each
from opsgym_storage.sql.filters import GRADED, Query, Selection
from opsgym_storage.sql.tables import episodes

_FAILED = GRADED & ~episodes.c.success


def aggregate(
    database: Database, project: str, query: GroupQuery, most_groups: int, *, hide_private: bool = False
) -> Aggregates:
    groups = Groups.by(Selection(project, query, hide_private=hide_private), query.by)
    with database.begin() as connection:
        found, rules = groups.survey(connection, most_groups)
        sums = ScoreSums(connection, groups)
    items = [Aggregate(group=group, scores=sums.scores([key])) for key, group in found.items()]
    return Aggregates(items=items, rules=rules)


def failures(
    database: Database, project: str, query: GroupQuery, most_groups: int, *, hide_private: bool = False
) -> Failures:
    groups = Groups.by(Selection(project, query, hide_private=hide_private), query.by)
    endings = groups.select(func.count().label("stored"), within=episodes.c["ending", "success"])
    with database.begin() as connection:
        found, rules = groups.survey(connection, most_groups)
        rows = [
            groups.fetch(connection, each) for each in (endings, _errors(groups), terms(groups, episodes.c.success))
        ]
        causes = CauseSums(connection, groups)
    items = [_failure_group(group, causes.counts([key]), *(each[key] for each in rows)) for key, group in found.items()]
    return Failures(items=items, rules=rules)


def _errors(groups: Groups) -> Query:
    error, failure = elements(episodes.c.errors), case((_FAILED, episodes.c.id))
    statement = groups.select(
        func.count().label("episodes"),
        func.count(failure).label("failed"),
        func.coalesce(func.min(failure), func.min(episodes.c.id)).label("example"),
        within=[error.c.value.label("error")],
    )
    return join_each(statement, error)


def _failure_group(
    group: Json, causes: list[CauseCount], endings: list[Any], errors: list[Any], term_sums: list[Any]
) -> FailureGroup:
    graded = [row for row in endings if row.ending != "errored"]
    failed = {row.ending: row.stored for row in graded if not row.success}
    lost, won = (term_means([row for row in term_sums if row.success == success]) for success in (False, True))
    errors = sorted(errors, key=lambda row: (-row.failed, -row.episodes, row.error))
    return FailureGroup(
        group=group,
        episodes=sum(row.stored for row in graded),
        failed=sum(failed.values()),
        errored=sum(row.stored for row in endings if row.ending == "errored"),
        lost=round(sum(each.lost for each in causes), DIGITS),
        causes=causes,
        endings=dict(sorted(failed.items())),
        errors=[ErrorCount(**row._asdict()) for row in errors],
        breakdown={name: TermMeans(failed=lost.get(name), succeeded=won.get(name)) for name in sorted(lost | won)},
    )
