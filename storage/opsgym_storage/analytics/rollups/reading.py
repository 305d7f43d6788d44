"""Answers questions from the rollups. Each function needs a snapshot, and returns None if the rollups cannot tell."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, func, select, union_all

from opsgym_storage.analytics.attempts import Attempt, Start
from opsgym_storage.analytics.groups import Key
from opsgym_storage.analytics.ranking import Competitor
from opsgym_storage.analytics.rollups.folding import (
    ENTRANT,
    LOG,
    BySeed,
    Rollup,
    Update,
    attempt_in,
    by_rollup,
    columns_in,
    load,
)
from opsgym_storage.analytics.rollups.totals import ANY_EPISODE
from opsgym_storage.analytics.sums import Sums
from opsgym_storage.sql.filters import Selection
from opsgym_storage.sql.rows import PLAYER_SETUP
from opsgym_storage.sql.tables import attempts, changes, rollups

_MOST = 20_000  # the rollups, and the waiting changes, that one request may hold in memory


class Summed(NamedTuple):
    sums: dict[Key, Sums]
    examples: dict[Key, str]  # an episode of each group


def sums_by(connection: Connection, selection: Selection, names: Collection[str]) -> Summed | None:
    """The sums of the groups that have these keys."""
    has_evaluation = "evaluation" in selection.filters
    if not set(names) <= set(Rollup._fields) or ("evaluation" in names and not has_evaluation):
        return None
    if not (found := _current(connection, selection)):
        return None
    update, _ = found
    totals, members = update.totals, _by_key(update, names)
    # A scenario that is in two rollups of one group would count as two.
    if any(len({each.task for each in group}) < len(group) for group in members.values()):
        return None
    return Summed(
        {key: Sums.of(totals[each].sums(each.env) for each in group) for key, group in members.items()},
        {key: totals[group[0]].examples[ANY_EPISODE][1] for key, group in members.items()},
    )


@dataclass
class Entrants:
    """What a leaderboard needs to know of the episodes. Each key is an entrant's."""

    examples: dict[Key, str]
    evaluations: list[tuple[Key, str]]
    errored: Counter[tuple[Key, str]]  # by entrant and task
    competitors: dict[Key, Competitor]


def entrants(connection: Connection, selection: Selection, starts: Collection[Start]) -> Entrants | None:
    if "evaluation" in selection.filters or not (found := _current(connection, selection, only_evaluated=True)):
        return None
    update, changed = found
    members = _by_key(update, ENTRANT)
    by_task = {(key, each.task): each for key, group in members.items() for each in group}
    for start in starts:  # no change to an episode marks these scenarios, so each request decides them again
        if start.key in members and selection.filters.get("task", start.task) == start.task:
            rollup = by_task.setdefault((start.key, start.task), members[start.key][0]._replace(task=start.task))
            changed.setdefault(rollup, {}).setdefault(start.seed, [])
    update.decide(changed, starts)
    competitors = {
        key: Competitor({}, partial(_attempts, connection, update, group[0])) for key, group in members.items()
    }
    for (key, task), rollup in by_task.items():
        competitors[key].bands[task] = list(update.totals[rollup].bands())
    return Entrants(
        examples={key: update.totals[group[0]].examples[ANY_EPISODE][1] for key, group in members.items()},
        evaluations=_evaluations(connection, selection),
        errored=Counter({place: update.totals[rollup].errored() for place, rollup in by_task.items()}),
        competitors=competitors,
    )


def _current(
    connection: Connection, selection: Selection, *, only_evaluated: bool = False
) -> tuple[Update, dict[Rollup, BySeed]] | None:
    """The selection's rollups, and the waiting changes, which have been counted in them."""
    if not selection.filters.keys() <= set(Rollup._fields):
        return None

    def conditions(table: Table) -> list[ColumnElement[bool]]:
        is_evaluated = ~table.c.setup.startswith(PLAYER_SETUP)  # it is null for an episode with no setup
        return [*selection.on(table), *([is_evaluated] if only_evaluated else [])]

    evaluation = selection.filters.get("evaluation")
    log = connection.execute(LOG.where(*conditions(changes)).limit(_MOST + 1)).all()
    totals = load(connection, *conditions(rollups), rollups.c.evaluation == evaluation, most=_MOST + 1)
    if max(len(log), len(totals)) > _MOST:
        return None
    changed = {rollup: each for rollup, each in by_rollup(log).items() if rollup.evaluation == evaluation}
    update = Update(connection, totals)
    update.count(changed)
    return update, changed


def _by_key(update: Update, names: Iterable[str]) -> dict[Key, list[Rollup]]:
    members = defaultdict(list)
    for rollup, totals in update.totals.items():
        if totals.episodes:
            members[tuple(getattr(rollup, name) for name in names)].append(rollup)
    return members


def _evaluations(connection: Connection, selection: Selection) -> list[tuple[Key, str]]:
    """Each entrant with each evaluation of which it has an episode."""

    def counts(table: Table, count: ColumnElement[int]) -> Any:
        key = [columns_in(table)[name] for name in (*ENTRANT, "evaluation")]
        return select(*key, count.label("episodes")).where(*selection.on(table), table.c.evaluation.is_not(None))

    *key, count = union_all(counts(rollups, rollups.c.episodes), counts(changes, changes.c.sign)).subquery().c
    return [(row[:-1], row[-1]) for row in connection.execute(select(*key).group_by(*key).having(func.sum(count) > 0))]


def _attempts(
    connection: Connection, update: Update, entrant: Rollup, tasks: Collection[str], seeds: range
) -> dict[tuple[str, int], Attempt]:
    own = {each.id: each for each in (entrant._replace(task=task) for task in tasks)}
    statement = select(attempts).where(attempts.c.rollup.in_(own), attempts.c.seed.between(seeds[0], seeds[-1]))
    found: dict[tuple[str, int], Attempt | None] = {
        (own[row[0]].task, row[1]): attempt_in(row) for row in connection.execute(statement)
    }
    for rollup in own.values():
        found |= {(rollup.task, seed): each for seed, each in update.attempts.get(rollup, {}).items() if seed in seeds}
    return {scenario: each for scenario, each in found.items() if each}
