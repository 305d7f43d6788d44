"""How much score each cause cost a group of episodes. The amounts add up to 1 minus the group's mean score."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa

from opsgym.api.scores import UNEXPLAINED, CauseCount
from opsgym.statistics import rounded
from opsgym.types import Cause
from opsgym_storage.analytics.groups import Groups
from opsgym_storage.analytics.sums import Sums
from opsgym_storage.sql.dialects import join_each
from opsgym_storage.sql.filters import GRADED, Query, lost_to, names_of
from opsgym_storage.sql.tables import episodes

_BATCH = 1000
_NO_CAUSES = "The grade names no cause: the environment gives none, or did not in this version."


def by_scenario(groups: Groups) -> Query:
    """A row for each scenario and cause. Full scores have a row with a null `code`."""
    each, code = names_of("cause")
    statement = groups.select(
        sa.func.count().label("episodes"),
        sa.func.sum(lost_to(each, episodes)).label("lost"),
        sa.func.min(episodes.c.id).label("example"),
        within=[*episodes.c["env", "task", "seed"], code.label("code")],
    )
    return join_each(statement, each, keep_empty=True).where(GRADED)


class CauseCounter:
    """Reads the examples of many groups' causes at once."""

    def __init__(self, connection: sa.Connection, groups: Iterable[Sums]) -> None:
        self._examples = causes_of(connection, {row.example for sums in groups for row in sums.causes if row.code})

    def counts(self, sums: Sums) -> list[CauseCount]:
        return tally(sums.causes, sum(row.scenarios for row in sums.outcomes if row.tries), self._examples)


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
            lost=rounded(sum(row.lost for row in members) / scenarios),
            example=example,
            step=cause["step"] if cause else None,
        )
        counts.append(count)
    return sorted(counts, key=lambda each: (-each.lost, each.env, each.code))
