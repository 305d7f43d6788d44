"""Ranks agents on fixed sets of scenarios, with boards for each environment and rules digest.

Only the episodes of evaluations count. An entrant's score depends on its own episodes alone.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count, groupby
from typing import Any, NamedTuple

from sqlalchemy import Connection, Integer, cast, func, select

from opsgym import registry
from opsgym.api.analytics import Board, Leaderboard, LeaderboardEntry
from opsgym.api.evaluations import EvaluationTask
from opsgym.api.history import BOARD_EPISODES, LeaderboardQuery
from opsgym.statistics import Sample
from opsgym.types import Json
from opsgym_storage.analytics.groups import Groups, Key
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.evaluations import IS_EXTERNAL, IS_UNFINISHED, model_names
from opsgym_storage.sql.filters import Selection
from opsgym_storage.sql.rows import EXTERNAL_SETUP, rules_digest, setup_digest
from opsgym_storage.sql.tables import episodes, evaluations, trials


@dataclass(frozen=True)
class Scenarios:
    """What a board ranks on: each of these tasks with each of these seeds."""

    tasks: tuple[str, ...]
    seeds: range

    def __len__(self) -> int:
        return len(self.tasks) * len(self.seeds)


class Attempt(NamedTuple):
    """One evaluation's repeats of one scenario. In the means, a repeat that errored counts as 0."""

    evaluation: str
    graded: int
    finished: bool
    score: float
    success: float


@dataclass(eq=False)
class Competitor:
    attempts: dict[tuple[str, int], Attempt] = field(default_factory=dict)  # by task and seed

    def finished(self, board: Scenarios) -> list[Attempt]:
        """In the order of task and seed, so that two competitors' lists pair up."""
        on_board = (key for key in self.attempts if key[0] in board.tasks and key[1] in board.seeds)
        return [self.attempts[key] for key in sorted(on_board) if self.attempts[key].finished]

    def seeds_finished(self, board: Scenarios) -> int:
        """How many consecutive seeds, from the board's first, it has finished in every task."""

        def has_gap(seed: int) -> bool:
            return not all((each := self.attempts.get((task, seed))) and each.finished for task in board.tasks)

        return next(filter(has_gap, count(board.seeds.start))) - board.seeds.start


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


def rank(competitors: list[Competitor], board: Scenarios) -> list[Json]:
    """The ranking fields of each competitor's leaderboard entry."""
    results = {each: each.finished(board) for each in competitors}
    ranked = [each for each in competitors if len(results[each]) == len(board)]
    means = {each: Sample.of(result.score for result in results[each]).mean or 0 for each in ranked}
    first = max(means, key=means.__getitem__, default=None)

    def standing(competitor: Competitor) -> Json:
        if first is None or competitor not in means:
            own = [each for (task, _), each in competitor.attempts.items() if task in board.tasks]
            note = _why_unranked(competitor, board, len(results[competitor]))
            return {"rank": None, "clearly_behind": None, "note": note} | _scores(own)
        pairs = zip(results[competitor], results[first], strict=True)
        gap = Sample.of(own.score - best.score for own, best in pairs).interval(least=-1)
        place = 1 + sum(mean > means[competitor] for mean in means.values())
        return {"rank": place, "clearly_behind": gap and gap.high < 0, "note": None} | _scores(results[competitor])

    return [
        standing(each)
        | {"finished": len(results[each]), "seeds_finished": each.seeds_finished(board)}
        | {"scenarios": sum(attempt.graded > 0 for attempt in each.attempts.values())}
        for each in competitors
    ]


def _why_unranked(competitor: Competitor, board: Scenarios, finished: int) -> str:
    note = f"It has finished {finished:,} of the board's {len(board):,} scenarios."
    played = {task for task, _ in competitor.attempts}
    if missing := [task for task in board.tasks if task not in played]:
        note += f" It has not played {', '.join(missing)}."
    unfinished = {
        each.evaluation
        for (task, seed), each in competitor.attempts.items()
        if not each.finished and task in board.tasks and seed in board.seeds
    }
    if unfinished:
        note += f" Evaluation {min(unfinished)} has trials that errored or have not ended. Resume it if it has stopped."
    return note


def _scores(results: list[Attempt]) -> Json:
    results = results if any(each.graded for each in results) else []
    score, success = Sample.of(each.score for each in results), Sample.of(each.success for each in results)
    return {
        "mean_score": score.mean,
        "score_interval": score.interval(),
        "success_rate": success.mean,
        "success_interval": success.interval(),
    }


class _Start(NamedTuple):
    """A scenario that an entrant started, although its evaluation has no stored episode for it."""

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
        competitors = _competitors(connection, groups, described, starts)
    errors = Counter((row[: len(groups.keys)], row.task) for row in errored.values())

    boards = []
    for (env, digest), members in groupby(filter(runs.get, found), key=lambda key: key[:2]):
        keys = list(members)
        for board in _boards(env, digest, [(key, run) for key in keys for run in runs[key]], query):
            entrants = [
                LeaderboardEntry(
                    **_describe(runs[key]), **standing, errored=sum(errors[key, task] for task in board.tasks)
                )
                for key, standing in zip(keys, rank([competitors[key] for key in keys], board), strict=True)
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
    """Errored episodes by id, including those that a resume has removed from their evaluation."""
    columns = episodes.c["id", "parent", "task", "seed", "step_count", "created_at"]
    statement = groups.select(within=columns).where(episodes.c.ending == "errored", episodes.c.setup.is_not(None))
    return {row.id: row for row in connection.execute(statement)}


def _replaced(connection: Connection, project: str, groups: Groups, errored: dict[str, Any]) -> Iterator[_Start]:
    """The errored episodes with steps that a resume has removed from their evaluation."""
    statement = select(trials.c.evaluation, trials.c.previous).join(evaluations)
    for row in connection.execute(statement.where(evaluations.c.project == project, trials.c.previous.is_not(None))):
        earlier = errored.get(row.previous)
        while earlier:
            if earlier.step_count or earlier.key_setup.startswith(EXTERNAL_SETUP):
                yield _Start(
                    earlier[: len(groups.keys)], row.evaluation, earlier.task, earlier.seed, earlier.created_at
                )
            earlier = errored.get(earlier.parent)


def _unstored(connection: Connection, project: str, groups: Groups, among: Collection[str] | None) -> Iterator[_Start]:
    """Trials that got a model reply or were claimed, but have no stored episode, as in a cancelled evaluation."""
    columns = (
        *trials.c["evaluation", "part", "seed"],
        *evaluations.c["agent", "request", "plan", "models", "created_at"],
    )
    statement = select(*columns).join_from(trials, evaluations).where(evaluations.c.project == project)
    for row in connection.execute(statement.where(IS_UNFINISHED, (trials.c.tokens > 0) | IS_EXTERNAL)):
        if among is None or row.evaluation in among:
            part = EvaluationTask(**row.plan[row.part])
            entrant = {"env": part.env, "rules": _digest(part), "split": row.request["split"], "fork": False}
            entrant |= {"agent": row.agent, "setup": setup_digest(row.request, row.models)}
            yield _Start(
                tuple(entrant[name] for name in groups.keys), row.evaluation, part.task, row.seed, row.created_at
            )


def _digest(part: EvaluationTask) -> str:
    return rules_digest(part.version, part.config, part.options, part.secret_id)


def _competitors(
    connection: Connection, groups: Groups, described: dict[str, Any], starts: list[_Start]
) -> dict[Key, Competitor]:
    """Only the first evaluation to play a scenario counts, so running it again cannot improve a rank.

    An episode that errored before its first step showed nothing about the scenario, so it does not count as played.
    An external agent's does, because the agent has seen the first observation.
    """
    competitors: defaultdict[Key, Competitor] = defaultdict(Competitor)
    earliest: dict[tuple[Key, str, int], tuple[bool, datetime]] = {}

    def keep_if_first(key: Key, row: Any, attempt: Attempt, is_played: bool) -> None:
        held, order = competitors[key].attempts.get((row.task, row.seed)), (not is_played, row.created_at)
        if not held or order < earliest[key, row.task, row.seed]:
            earliest[key, row.task, row.seed] = order
        elif held.evaluation != attempt.evaluation:
            return
        competitors[key].attempts[row.task, row.seed] = attempt

    # These come first, so that a retry keeps the start time of the episode that it continues.
    for each in starts:
        unfinished = Attempt(each.evaluation, graded=0, finished=False, score=0, success=0)
        keep_if_first(each.key, each, unfinished, is_played=True)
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
            is_played = bool(row.graded or row.steps or run.request.get("external"))
            keep_if_first(row[: len(groups.keys)], row, attempt, is_played)
    return competitors


def _boards(env: str, digest: str, runs: list[tuple[Key, Any]], query: LeaderboardQuery) -> list[Scenarios]:
    """The standard boards that evaluations have planned to cover, oldest first. A later one can only add to them."""
    installed = registry.find(env).tasks if env in registry.names() else ()
    every_task, first = [query.task] if query.task else list(installed), query.seed or 0
    smallest = [range(first, first + (query.episodes or BOARD_EPISODES))]
    planned: defaultdict[Key, defaultdict[str, list[range]]] = defaultdict(lambda: defaultdict(list))
    boards: list[Scenarios] = []
    fallback: list[Scenarios] = []  # used if every evaluation was too small for a standard board
    for key, run in sorted(runs, key=lambda each: (each[1].created_at, each[1].evaluation)):
        for part in (EvaluationTask(**each) for each in run.plan if each["env"] == env):
            if query.task in (None, part.task) and _digest(part) == digest:
                planned[key][part.task].append(range(seed := run.request["seed"], seed + run.request["episodes"]))
        boards += standard_boards(planned[key], every_task, first, query.episodes)
        fallback += standard_boards(dict.fromkeys(planned[key], smallest), every_task, first, query.episodes)
    return list(dict.fromkeys(boards or fallback))


def _describe(runs: list[Any]) -> Json:
    """An entrant's evaluations share one setup, so the first one describes it."""
    first = runs[0]
    models = model_names(first)
    return {
        "agent": first.key_agent,
        "setup": first.key_setup,
        "models": models,
        "external": first.request.get("external"),
        "system_prompt": first.request["system_prompt"] if models else None,
        "sampling": first.request["sampling"] if models else {},
        "evaluations": [each.evaluation for each in runs],
    }
