"""How much score each cause cost a group of episodes. The amounts add up to 1 minus the group's mean score."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa

from opsgym.api.scores import UNEXPLAINED, CauseCount
from opsgym.types import DIGITS, Cause
from opsgym_storage.analytics.groups import Groups, Key
from opsgym_storage.sql.dialects import join_each
from opsgym_storage.sql.filters import GRADED, Query, names_of
from opsgym_storage.sql.tables import episodes

_BATCH = 1000
_NO_CAUSES = "The grade names no cause: the environment gives none, or did not in this version."


def by_scenario(groups: Groups) -> Query:
    """A row for each scenario and cause. Full scores have a row with a null `code`."""
    each, code = names_of("cause")
    statement = groups.select(
        sa.func.count().label("episodes"),
        sa.func.sum(_lost(each, episodes)).label("lost"),
        sa.func.min(episodes.c.id).label("example"),
        within=[*episodes.c["env", "task", "seed"], code.label("code")],
    )
    return join_each(statement, each, keep_empty=True).where(GRADED)


def _by_code(groups: Groups) -> Query:
    """A row for each group and cause. Each scenario weighs the same, as it does in the mean score.

    An episode's weight is divided among its causes, so a group's `scenarios` add up to its number of scenarios.
    """
    keys = [column.label(f"key_{name}") for name, column in groups.keys.items()]
    tries = sa.func.count().over(partition_by=[episodes.c.seed, episodes.c.task, *groups.keys.values()])
    columns = *keys, *episodes.c["id", "score", "losses"], sa.cast(tries, sa.Double).label("tries")
    graded = groups.source.with_only_columns(*columns).where(GRADED).subquery()
    each, code = names_of("cause", graded)
    lost = _lost(each, graded)
    share = sa.func.coalesce(lost / sa.func.nullif(1 - graded.c.score, 0, type_=sa.Double), 1)
    statement = sa.select(
        *list(graded.c)[: len(keys)],
        code.label("code"),
        sa.func.count().label("episodes"),
        sa.func.sum(lost / graded.c.tries).label("lost"),
        sa.func.sum(share / graded.c.tries).label("scenarios"),
        sa.func.min(graded.c.id).label("example"),
    ).select_from(graded)
    positions: list[sa.ColumnElement[Any]] = [sa.literal_column(str(index + 1)) for index in range(len(keys) + 1)]
    return join_each(statement, each, keep_empty=True).group_by(*positions)


def _lost(each: sa.TableValuedAlias, source: sa.FromClause) -> sa.ColumnElement[float]:
    return sa.func.coalesce(sa.cast(each.c.value, sa.Double), 1 - source.c.score)


class CauseSums:
    def __init__(self, connection: sa.Connection, groups: Groups) -> None:
        self._rows = groups.fetch(connection, _by_code(groups))
        examples = {row.example for rows in self._rows.values() for row in rows if row.code}
        self._examples = causes_of(connection, examples)

    def counts(self, keys: Iterable[Key]) -> list[CauseCount]:
        """The causes of these groups combined. The groups must have no scenario in common."""
        rows = [row for key in keys for row in self._rows[key]]
        return tally(rows, sum(row.scenarios for row in rows), self._examples)


def causes_of(connection: sa.Connection, episode_ids: Collection[str]) -> dict[str, list[Cause]]:
    ids, found = list(episode_ids), dict[str, list[Cause]]()
    for start in range(0, len(ids), _BATCH):
        statement = sa.select(*episodes.c["id", "causes"]).where(episodes.c.id.in_(ids[start : start + _BATCH]))
        found |= {row.id: row.causes for row in connection.execute(statement)}
    return found


def tally(rows: Iterable[Any], scenarios: float, examples: dict[str, list[Cause]]) -> list[CauseCount]:
    """Sums the rows by cause, costliest first. Environments stay apart, since a code means something else in each."""
    by_code = defaultdict(list)
    for row in rows:
        if row.code:
            by_code[row.key_env, row.code].append(row)
    counts = []
    for (env, code), members in by_code.items():
        example = min(row.example for row in members)
        cause = next((each for each in examples.get(example, ()) if each["code"] == code), None)
        count = CauseCount(
            env=env,
            code=code,
            message=cause["message"] if cause else _NO_CAUSES if code == UNEXPLAINED else "",
            episodes=sum(row.episodes for row in members),
            lost=round(sum(row.lost for row in members) / scenarios, DIGITS),
            example=example,
            step=cause["step"] if cause else None,
        )
        counts.append(count)
    return sorted(counts, key=lambda each: (-each.lost, each.env, each.code))
