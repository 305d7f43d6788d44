"""Folds the log of changes into the rollups."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, Table, delete, func, insert, select

from opsgym.api.history import PlayedFilter
from opsgym.types import Json
from opsgym_storage.analytics import sums
from opsgym_storage.analytics.attempts import Attempt, Start, first_attempts
from opsgym_storage.analytics.groups import Groups, Key
from opsgym_storage.analytics.rollups.totals import ANY_EPISODE, DELETED, Cell, Change, Scenario, Totals
from opsgym_storage.sql.archive import copy
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.dialects import among, join_each
from opsgym_storage.sql.filters import GRADED, Selection, is_fork, names_of
from opsgym_storage.sql.rows import PLAYER_SETUP
from opsgym_storage.sql.tables import attempts, changes, episodes, rollups, scenarios

ENTRANT = ("env", "rules", "split", "fork", "agent", "setup")  # the key of an entrant on a leaderboard

_BATCH = 5000
_LOCK = int.from_bytes(b"rollups")


class Rollup(NamedTuple):
    """Which episodes a rollup counts. With no `evaluation` it counts them whichever evaluation they belong to."""

    project: str
    env: str
    rules: str
    split: str
    fork: bool
    agent: str | None
    setup: str | None
    task: str
    evaluation: str | None

    @property
    def id(self) -> UUID:
        return UUID(bytes=hashlib.blake2b(to_json(self), digest_size=16).digest())

    @property
    def entrant(self) -> Key:
        return tuple(getattr(self, name) for name in ENTRANT)


def columns_in(table: Table) -> dict[str, ColumnElement[Any]]:
    """The fields of `Rollup`, as columns of `episodes`, `changes` or `rollups`."""
    return {name: table.c[name] if name in table.c else is_fork(table).label(name) for name in Rollup._fields}


_DERIVED = {
    "in_evaluation": changes.c.evaluation.is_not(None),
    "is_trial": changes.c.setup.is_not(None) & changes.c.player.is_(None),
}
LOG = select(
    *columns_in(changes).values(),
    *(_DERIVED[name] if name in _DERIVED else changes.c[name] for name in Change._fields),
    changes.c.number,
).order_by(changes.c.number)

BySeed = dict[int, list[Change]]


def by_rollup(log: Iterable[Sequence[Any]]) -> dict[Rollup, BySeed]:
    """An evaluation's episode is in two rollups: that evaluation's, and the one with no `evaluation`."""
    found: defaultdict[Any, BySeed] = defaultdict(lambda: defaultdict(list))
    width = len(Rollup._fields)
    for row in log:
        key, change = row[:width], Change._make(row[width:-1])
        found[key][change.seed].append(change)
        if change.in_evaluation:
            found[*key[:-1], None][change.seed].append(change)
    return {Rollup._make(key): each for key, each in found.items()}


def load(connection: Connection, *conditions: ColumnElement[bool], most: int | None = None) -> dict[Rollup, Totals]:
    statement = select(rollups.c.totals, *columns_in(rollups).values()).where(*conditions).limit(most)
    return {Rollup(*key): Totals.load(document) for document, *key in connection.execute(statement)}


def attempt_in(row: Sequence[Any]) -> Attempt:
    """A row of `attempts`, without its key."""
    return Attempt._make(row[2:])


def fold(database: Database) -> bool:
    """Fold the oldest changes in, unless another process is doing so. Returns True if more may be waiting."""
    with database.begin() as connection:
        if not connection.scalar(select(func.min(changes.c.number))):
            return False
        if database.is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        elif not connection.scalar(select(func.pg_try_advisory_xact_lock(_LOCK))):
            return False
        log = connection.execute(LOG.limit(_BATCH)).all()
        changed = by_rollup(log)
        these = rollups.c.id.in_([each.id for each in changed])
        update = Update(connection, load(connection, these))
        update.count(changed)
        update.decide(changed)
        # A change with a lower number may have been committed since the log was read, so no range is deleted.
        connection.execute(delete(changes).where(among(changes.c.number, [row[-1] for row in log])))
        connection.execute(delete(rollups).where(these))
        update.save()
    return len(log) == _BATCH


class Update:
    """Some rollups, brought up to date in memory. Only `save` writes."""

    def __init__(self, connection: Connection, totals: dict[Rollup, Totals]) -> None:
        self._connection = connection
        self._stored = set(totals)
        self.totals = defaultdict(Totals, totals)
        self.attempts: dict[Rollup, dict[int, Attempt | None]] = {}  # those that were decided again
        self._scenarios: dict[Rollup, dict[int, Scenario]] = {}
        self._outdated: list[tuple[Table, Rollup, list[int]]] = []

    def count(self, changed: dict[Rollup, BySeed]) -> None:
        for rollup, by_seed in changed.items():
            stored, totals = self._read(scenarios, rollup, by_seed), self.totals[rollup]
            states = {seed: Scenario(*stored[seed].state) if seed in stored else Scenario() for seed in by_seed}
            for seed, state in states.items():
                totals.count(state, by_seed[seed])
            self._scenarios[rollup] = states
            if any(example == DELETED for _, example in totals.examples.values()):
                found = _find_examples(self._connection, rollup)
                totals.examples = {cell: [count, found.get(cell)] for cell, (count, _) in totals.examples.items()}

    def decide(self, changed: dict[Rollup, BySeed], starts: Collection[Start] = ()) -> None:
        """Find again which attempt counts on the leaderboard, in each scenario that an evaluation has changed."""
        by_entrant: defaultdict[tuple[Any, ...], dict[Rollup, list[int]]] = defaultdict(dict)
        for rollup, by_seed in changed.items():
            if rollup.evaluation is None and rollup.setup and not rollup.setup.startswith(PLAYER_SETUP):
                by_entrant[rollup.project, rollup.agent, rollup.setup][rollup] = list(by_seed)
        for (project, agent, setup), members in by_entrant.items():
            played = Groups.by(Selection(project, PlayedFilter()), ["agent"]).where(
                episodes.c.agent == agent,
                episodes.c.setup == setup,
                among(episodes.c.seed, set().union(*members.values())),
            )
            found = first_attempts(self._connection, played, starts)
            for rollup, seeds in members.items():
                own = found[rollup.entrant]
                decided = self.attempts[rollup] = {seed: own.get((rollup.task, seed)) for seed in seeds}
                for seed, row in self._read(attempts, rollup, seeds).items():
                    self.totals[rollup].count_attempt(seed, attempt_in(row), -1)
                for seed, attempt in decided.items():
                    if attempt:
                        self.totals[rollup].count_attempt(seed, attempt, 1)

    def save(self) -> None:
        for table, rollup, seeds in self._outdated:
            self._connection.execute(delete(table).where(table.c.rollup == rollup.id, among(table.c.seed, seeds)))
        rows: dict[Table, list[Json]] = {rollups: [], scenarios: [], attempts: []}
        for rollup, totals in self.totals.items():
            owner = rollup.id
            if totals.amounts:
                counted = {"episodes": totals.episodes, "totals": totals.dump()}
                rows[rollups].append({"id": owner, **rollup._asdict(), **counted})
            for seed, state in self._scenarios[rollup].items():
                if state.stored:
                    rows[scenarios].append({"rollup": owner, "seed": seed, "state": list(vars(state).values())})
            for seed, attempt in self.attempts.get(rollup, {}).items():
                if attempt:
                    rows[attempts].append({"rollup": owner, "seed": seed, **attempt._asdict()})
        for table, each in rows.items():
            if each and self._connection.dialect.name == "sqlite":
                self._connection.execute(insert(table), each)
            elif each:
                copy(self._connection, table, each)

    def _read(self, table: Table, rollup: Rollup, seeds: Collection[int]) -> dict[int, Any]:
        if rollup not in self._stored:
            return {}
        statement = select(table).where(table.c.rollup == rollup.id, among(table.c.seed, seeds))
        if found := {row.seed: row for row in self._connection.execute(statement)}:
            self._outdated.append((table, rollup, list(found)))
        return found


def _find_examples(connection: Connection, rollup: Rollup) -> dict[Cell, str]:
    """A least id cannot be subtracted from, so the deletion of an example costs a read of its rollup's episodes."""
    wanted = {name: value for name, value in rollup._asdict().items() if value or name != "evaluation"}
    columns = columns_in(episodes)
    group = Groups(select(episodes.c.id).select_from(episodes), {"env": episodes.c.env})
    group = group.where(*(columns[name] == value for name, value in wanted.items()))
    each, code = names_of("cause")
    example = func.min(episodes.c.id).label("example")
    causes = join_each(
        group.select(example, within=[code.label("code"), GRADED.label("graded")]), each, keep_empty=True
    )
    found: dict[Cell, str] = {}
    for row in connection.execute(causes):
        found[ANY_EPISODE] = min(row.example, found.get(ANY_EPISODE, row.example))
        if row.graded:
            found["cause", row.code] = row.example
    return found | {("error", row.error, row.failed): row.example for row in connection.execute(sums.errors(group))}
