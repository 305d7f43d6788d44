"""The boards of each environment and rules, from the episodes that workers ran in one split."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Connection, Integer, cast, func, select

from opsgym import registry
from opsgym.api.analytics import Board, Leaderboard, LeaderboardEntry
from opsgym.api.evaluations import EvaluationTask
from opsgym.api.history import BOARD_EPISODES, LeaderboardQuery
from opsgym.types import Json
from opsgym_storage.analytics.groups import Groups, Key
from opsgym_storage.analytics.ranking import Attempt, Competitor, Scenarios, rank, standard_boards
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.evaluations import IS_UNFINISHED, model_names
from opsgym_storage.sql.filters import Selection
from opsgym_storage.sql.rows import rules_digest, setup_digest
from opsgym_storage.sql.tables import episodes, evaluations, trials


class _Start(NamedTuple):
    """An entrant began to play a scenario, though its evaluation has no stored episode that shows it."""

    key: Key
    evaluation: str
    task: str
    seed: int
    created_at: datetime


def leaderboard(database: Database, project: str, query: LeaderboardQuery, most_entrants: int) -> Leaderboard:
    if query.seed is not None and query.episodes is None:
        query = query.replace(episodes=1)
    by_entrant = Groups.by(Selection(project, query.replace(seed=None)), ["agent"])
    groups = replace(by_entrant, source=by_entrant.source.where(episodes.c.evaluation.in_(select(evaluations.c.id))))
    with database.begin() as connection:
        found, rules = groups.survey(connection, most_entrants)
        runs = _runs(connection, groups)
        errored = _errored(connection, by_entrant)
        described = {run.evaluation: run for each in runs.values() for run in each}
        among = described if query.evaluation or query.tag or query.after or query.before else None
        starts = [*_replaced(connection, project, groups, errored), *_unstored(connection, project, groups, among)]
        players = _players(connection, groups, described, starts)
    errors = Counter((row[: len(groups.keys)], row.task) for row in errored.values())

    boards = []
    for (env, digest), members in groupby(filter(runs.get, found), key=lambda key: key[:2]):
        keys = list(members)
        for board in _boards(env, digest, [(key, run) for key in keys for run in runs[key]], query):
            entrants = [
                LeaderboardEntry(
                    **_about(runs[key]), **standing, errored=sum(errors[key, task] for task in board.tasks)
                )
                for key, standing in zip(keys, rank([players[key] for key in keys], board), strict=True)
            ]
            entrants.sort(key=lambda each: (each.rank is None, each.rank, -each.finished))
            scenarios: Json = {"tasks": dict.fromkeys(board.tasks, len(board.seeds)), "seed": board.seeds.start}
            boards.append(Board(env=env, rules=digest, split=query.split, entrants=entrants, **scenarios))
    return Leaderboard(items=boards, rules=rules)


def _runs(connection: Connection, groups: Groups) -> dict[Key, list[Any]]:
    """Each entrant's evaluations, oldest first."""
    played = groups.select(within=[episodes.c.evaluation]).subquery()
    statement = select(played, *evaluations.c["request", "plan", "models", "created_at"])
    statement = statement.join(evaluations, evaluations.c.id == played.c.evaluation)
    return groups.fetch(connection, statement.order_by(*evaluations.c["created_at", "id"]))


def _errored(connection: Connection, groups: Groups) -> dict[str, Any]:
    """By id. A try that a resume replaced has left its evaluation, and is among these."""
    columns = episodes.c["id", "parent", "task", "seed", "step_count", "created_at"]
    statement = groups.select(within=columns).where(episodes.c.ending == "errored", episodes.c.setup.is_not(None))
    return {row.id: row for row in connection.execute(statement)}


def _replaced(connection: Connection, project: str, groups: Groups, errored: dict[str, Any]) -> Iterator[_Start]:
    """The errored tries with steps that a resume has taken out of their evaluation."""
    statement = select(trials.c.evaluation, trials.c.previous).join(evaluations)
    for row in connection.execute(statement.where(evaluations.c.project == project, trials.c.previous.is_not(None))):
        earlier = errored.get(row.previous)
        while earlier:
            if earlier.step_count:
                yield _Start(
                    earlier[: len(groups.keys)], row.evaluation, earlier.task, earlier.seed, earlier.created_at
                )
            earlier = errored.get(earlier.parent)


def _unstored(connection: Connection, project: str, groups: Groups, among: Collection[str] | None) -> Iterator[_Start]:
    """The trials that a model has replied in and whose episodes are not stored, such as those cut off by a cancel."""
    columns = (
        *trials.c["evaluation", "part", "seed"],
        *evaluations.c["agent", "request", "plan", "models", "created_at"],
    )
    statement = select(*columns).join_from(trials, evaluations).where(evaluations.c.project == project)
    for row in connection.execute(statement.where(IS_UNFINISHED, trials.c.tokens > 0)):
        if among is None or row.evaluation in among:
            part = EvaluationTask(**row.plan[row.part])
            entrant = {"env": part.env, "rules": _digest(part), "split": row.request["split"], "fork": False}
            entrant |= {"agent": row.agent, "setup": setup_digest(row.request, row.models)}
            yield _Start(
                tuple(entrant[name] for name in groups.keys), row.evaluation, part.task, row.seed, row.created_at
            )


def _digest(part: EvaluationTask) -> str:
    return rules_digest(part.version, part.config, part.options, part.secret_id)


def _players(
    connection: Connection, groups: Groups, described: dict[str, Any], starts: list[_Start]
) -> dict[Key, Competitor]:
    """The evaluation that played a scenario first decides it, so running it again can never give a better draw.

    An episode that errored before its first step showed nothing about the scenario, so it does not count as played.
    """
    players: defaultdict[Key, Competitor] = defaultdict(Competitor)
    earliest: dict[tuple[Key, str, int], tuple[bool, datetime]] = {}

    def offer(key: Key, row: Any, attempt: Attempt, is_played: bool) -> None:
        held, order = players[key].attempts.get((row.task, row.seed)), (not is_played, row.created_at)
        if not held or order < earliest[key, row.task, row.seed]:
            earliest[key, row.task, row.seed] = order
        elif held.evaluation != attempt.evaluation:
            return
        players[key].attempts[row.task, row.seed] = attempt

    # These come first, so that a retry takes the place in time of the try that it goes on from.
    for each in starts:
        offer(each.key, each, Attempt(each.evaluation, graded=0, finished=False, score=0, success=0), is_played=True)
    statement = groups.select(
        func.count().label("stored"),
        func.count(episodes.c.score).label("graded"),
        func.sum(episodes.c.step_count).label("steps"),
        func.coalesce(func.sum(episodes.c.score), 0).label("total"),
        func.sum(cast(episodes.c.success, Integer)).label("successes"),
        func.min(episodes.c.created_at).label("created_at"),
        within=episodes.c["evaluation", "task", "seed"],
    )
    for row in connection.execute(statement.execution_options(yield_per=10_000)):
        if run := described.get(row.evaluation):
            finished, means = row.graded >= run.request["trials"], (row.total / row.stored, row.successes / row.stored)
            attempt = Attempt(row.evaluation, row.graded, finished, *means)
            offer(row[: len(groups.keys)], row, attempt, is_played=bool(row.graded or row.steps))
    return players


def _boards(env: str, digest: str, runs: list[tuple[Key, Any]], query: LeaderboardQuery) -> list[Scenarios]:
    """The standard boards that evaluations have planned to cover, oldest first. A later one can only add to them."""
    installed = registry.find(env).tasks if env in registry.names() else ()
    every_task, first = [query.task] if query.task else list(installed), query.seed or 0
    smallest = [range(first, first + (query.episodes or BOARD_EPISODES))]
    planned: defaultdict[Key, defaultdict[str, list[range]]] = defaultdict(lambda: defaultdict(list))
    boards: list[Scenarios] = []
    fallback: list[Scenarios] = []  # on which to list the entrants if every evaluation was too small
    for key, run in sorted(runs, key=lambda each: (each[1].created_at, each[1].evaluation)):
        for part in (
            EvaluationTask(**each) for each in run.plan if each["env"] == env and query.task in (None, each["task"])
        ):
            if _digest(part) == digest:
                planned[key][part.task].append(range(seed := run.request["seed"], seed + run.request["episodes"]))
        boards += standard_boards(planned[key], every_task, first, query.episodes)
        fallback += standard_boards(dict.fromkeys(planned[key], smallest), every_task, first, query.episodes)
    return list(dict.fromkeys(boards or fallback))


def _about(runs: list[Any]) -> Json:
    """Its evaluations have one setup, so any of them describes it."""
    first = runs[0]
    return {
        "agent": first.key_agent,
        "setup": first.key_setup,
        "models": model_names(first),
        "system_prompt": first.request["system_prompt"] if first.models else None,
        "sampling": first.request["sampling"] if first.models else {},
        "evaluations": [each.evaluation for each in runs],
    }
