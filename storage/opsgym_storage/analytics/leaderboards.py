"""Ranks agents on fixed sets of scenarios, with boards for each environment and rules digest.

Only the episodes of evaluations count. An entrant's score depends on its own episodes alone.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from opsgym import registry
from opsgym.api.analytics import Board, Leaderboard, LeaderboardEntry
from opsgym.api.history import BOARD_EPISODES, LeaderboardQuery
from opsgym.choices import DATASET_TASK
from opsgym.datasets.task import DatasetOptions
from opsgym.types import Json, Split
from opsgym_storage.analytics.attempts import IS_ERRORED_TRIAL, Start, first_attempts
from opsgym_storage.analytics.groups import Groups, Key
from opsgym_storage.analytics.ranking import Competitor, Scenarios, rank
from opsgym_storage.analytics.rollups import reading
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.evaluations import IS_EXTERNAL, IS_UNFINISHED, model_names
from opsgym_storage.sql.filters import Selection
from opsgym_storage.sql.rows import rules_digest, setup_digest
from opsgym_storage.sql.tables import episodes, evaluations, trials


class _Run(NamedTuple):
    """An evaluation's row, and the environment, rules digest and task of each part of its plan."""

    row: Any
    parts: list[tuple[str, str, str]]


def standard_boards(
    planned: Mapping[str, Iterable[range]], every_task: Sequence[str], first: int, episodes: int | None
) -> Iterator[Scenarios]:
    """The largest standard boards within the seeds that one entrant's evaluations planned for each task.

    A standard board has every task or one. It has `episodes` seeds from `first`, or else 20, 40, 80 and so on.
    """
    sizes = {task: _standard_size(_consecutive(seeds, first), episodes) for task, seeds in planned.items()}
    if whole := min((sizes.get(task, 0) for task in every_task), default=0):
        yield Scenarios(tuple(every_task), range(first, first + whole))
    for task, size in sizes.items():
        if size > whole or (size and task not in every_task):
            yield Scenarios((task,), range(first, first + size))


def _consecutive(planned: Iterable[range], first: int) -> int:
    """How many consecutive seeds these ranges cover, from `first`."""
    stop = first
    for seeds in sorted(planned, key=lambda each: each.start):
        if seeds.start <= stop:
            stop = max(stop, seeds.stop)
    return stop - first


def _standard_size(most: int, episodes: int | None) -> int:
    if most < (episodes or BOARD_EPISODES):
        return 0
    return episodes or BOARD_EPISODES << ((most // BOARD_EPISODES).bit_length() - 1)


def leaderboard(database: Database, project: str, query: LeaderboardQuery, most_entrants: int) -> Leaderboard:
    if query.seed is not None and query.episodes is None:
        query = query.replace(episodes=1)
    selection = Selection(project, query.replace(seed=None))
    groups = Groups.by(selection, ["agent"])
    with database.snapshot() as connection:
        starts = list(_unstored(connection, project, groups))
        entrants = reading.entrants(connection, selection, starts) or _recount(connection, groups, starts, query)
        runs: defaultdict[Key, list[_Run]] = defaultdict(list)
        described = _runs(connection, {evaluation for _, evaluation in entrants.evaluations})
        for key, evaluation in entrants.evaluations:
            if evaluation in described and key in entrants.examples:
                runs[key].append(described[evaluation])
        found, rules = groups.describe(connection, {key: entrants.examples[key] for key in runs}, most_entrants)

        boards = []
        for (env, digest), members in groupby(found, key=lambda key: key[:2]):
            keys = list(members)
            rows = _dataset_rows(rules[digest].options, query.split)
            for board in _boards(env, digest, [(key, run) for key in keys for run in runs[key]], query, rows):
                entries = [
                    LeaderboardEntry(
                        **_describe(found[key], runs[key]),
                        **standing,
                        errored=sum(entrants.errored[key, task] for task in board.tasks),
                    )
                    for key, standing in zip(
                        keys, rank([entrants.competitors[key] for key in keys], board), strict=True
                    )
                ]
                entries.sort(key=lambda each: (each.rank is None, each.rank, -each.finished))
                scenarios: Json = {"tasks": dict.fromkeys(board.tasks, len(board.seeds)), "seed": board.seeds.start}
                boards.append(Board(env=env, rules=digest, split=query.split, entrants=entries, **scenarios))
    return Leaderboard(items=boards, rules=rules)


def _recount(connection: Connection, groups: Groups, starts: list[Start], query: LeaderboardQuery) -> reading.Entrants:
    played = groups.select(func.min(episodes.c.id), within=[episodes.c.evaluation])
    rows = connection.execute(played.where(episodes.c.evaluation.is_not(None))).all()
    if query.evaluation or query.tag or query.after or query.before:
        among = {row.evaluation for row in rows}
        starts = [each for each in starts if each.evaluation in among]
    errors = connection.execute(groups.select(func.count(), within=[episodes.c.task]).where(IS_ERRORED_TRIAL))
    attempts = first_attempts(connection, groups, starts)
    examples = {row[:-2]: row[-1] for row in rows}
    return reading.Entrants(
        examples=examples,
        evaluations=[(row[:-2], row.evaluation) for row in rows],
        errored=Counter({(row[:-2], row.task): row[-1] for row in errors}),
        competitors={key: Competitor.of(attempts[key]) for key in examples},
    )


def _runs(connection: Connection, ids: Collection[str]) -> dict[str, _Run]:
    statement = select(*evaluations.c["id", "agent", "request", "plan", "models", "created_at"])
    rows = connection.execute(statement.where(evaluations.c.id.in_(ids)))
    return {row.id: _Run(row, [(part["env"], _digest(part), part["task"]) for part in row.plan]) for row in rows}


def _digest(part: Json) -> str:
    return rules_digest(part["version"], part["config"], part["options"], part.get("secret_id"))


def _unstored(connection: Connection, project: str, groups: Groups) -> Iterator[Start]:
    """Trials that got a model reply or were claimed, but have no stored episode, as in a cancelled evaluation."""
    statement = select(*trials.c["evaluation", "part", "seed"]).join_from(trials, evaluations)
    is_started = IS_UNFINISHED & ((trials.c.tokens > 0) | IS_EXTERNAL)
    started = connection.execute(statement.where(evaluations.c.project == project, is_started)).all()
    runs = _runs(connection, {each.evaluation for each in started})
    setups = {name: setup_digest(run.row.request, run.row.models) for name, run in runs.items()}
    for evaluation, part, seed in started:
        row, (env, digest, task) = runs[evaluation].row, runs[evaluation].parts[part]
        entrant = {"env": env, "rules": digest, "split": row.request["split"], "fork": False}
        entrant |= {"agent": row.agent, "setup": setups[evaluation]}
        yield Start(tuple(entrant[name] for name in groups.keys), evaluation, task, seed, row.created_at)


def _boards(
    env: str, digest: str, runs: list[tuple[Key, _Run]], query: LeaderboardQuery, rows: int | None
) -> list[Scenarios]:
    """The standard boards that evaluations have planned to cover, oldest first. A later one can only add to them.

    On a dataset, which has this many `rows`, the board of all its rows is a standard one too.
    """
    installed = registry.find(env).tasks if env in registry.names() else ()
    every_task, first = [query.task] if query.task else list(installed), query.seed or 0
    smallest = [range(first, first + (query.episodes or BOARD_EPISODES))]
    planned: defaultdict[Key, defaultdict[str, list[range]]] = defaultdict(lambda: defaultdict(list))
    boards: list[Scenarios] = []
    fallback: list[Scenarios] = []  # used if every evaluation was too small for a standard board
    for key, (row, parts) in sorted(runs, key=lambda each: _age(each[1])):
        for *rules, task in parts:
            if rules == [env, digest] and query.task in (None, task):
                planned[key][task].append(range(seed := row.request["seed"], seed + row.request["episodes"]))
        is_whole = rows and (rows < BOARD_EPISODES or _consecutive(planned[key].get(DATASET_TASK, ()), first) == rows)
        episodes = query.episodes or (rows if is_whole else None)
        boards += standard_boards(planned[key], every_task, first, episodes)
        fallback += standard_boards(dict.fromkeys(planned[key], smallest), every_task, first, episodes)
    return list(dict.fromkeys(boards or fallback))


def _dataset_rows(options: Json, split: Split) -> int | None:
    return DatasetOptions(**options).rows[split] if options.keys() == DatasetOptions.model_fields.keys() else None


def _age(run: _Run) -> tuple[Any, str]:
    return run.row.created_at, run.row.id


def _describe(group: Json, runs: list[_Run]) -> Json:
    """An entrant's evaluations share one setup, so the first one describes it."""
    runs = sorted(runs, key=_age)
    first = runs[0].row
    models = model_names(first)
    return {
        "agent": group["agent"],
        "setup": group["setup"],
        "models": models,
        "external": first.request.get("external"),
        "system_prompt": first.request["system_prompt"] if models else None,
        "sampling": first.request["sampling"] if models else {},
        "evaluations": [each.row.id for each in runs],
    }
