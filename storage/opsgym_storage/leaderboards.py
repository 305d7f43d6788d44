"""A board for each environment and rules, from the episodes that workers ran in one split."""

from collections import defaultdict
from dataclasses import replace
from itertools import groupby
from typing import Any

from sqlalchemy import func, select

from opsgym.types import Json
from opsgym.wire.findings import Board, Entrant, Leaderboard
from opsgym.wire.history import LeaderboardQuery
from opsgym_storage.database import Database
from opsgym_storage.evaluations import model_names
from opsgym_storage.groups import Groups, Key
from opsgym_storage.ranking import Competitor, Result, rank
from opsgym_storage.selection import Selection
from opsgym_storage.tables import episodes, evaluations


def leaderboard(database: Database, project: str, query: LeaderboardQuery, most_entrants: int) -> Leaderboard:
    groups = Groups.by(Selection(project, query), ("agent", "setup"))
    groups = replace(groups, source=groups.source.where(episodes.c.evaluation.in_(select(evaluations.c.id))))
    errored = (func.count() - func.count(episodes.c.score)).label("errored")
    by_evaluation = groups.select(errored, within=[episodes.c.evaluation]).subquery()
    described = select(by_evaluation, *evaluations.c["request", "models"]).order_by(evaluations.c.created_at)
    players: defaultdict[Key, Competitor] = defaultdict(Competitor)
    with database.begin() as connection:
        found, rules = groups.survey(connection, most_entrants)
        runs = groups.fetch(connection, described.join(evaluations, evaluations.c.id == by_evaluation.c.evaluation))
        for row in connection.execute(groups.scenarios().execution_options(yield_per=10_000)):
            results = players[row[: len(groups.keys)]].results
            results.setdefault(row.task, {})[row.seed] = Result(row.score, row.successes / row.tries)

    boards = []
    for (env, digest), members in groupby(filter(runs.get, found), key=lambda key: key[:2]):
        keys = list(members)
        tasks, standings = rank([players[key] for key in keys])
        entrants = [Entrant(**_about(runs[key]), **each) for key, each in zip(keys, standings, strict=True)]
        entrants.sort(key=lambda each: (each.rank is None, each.rank))
        boards.append(Board(env=env, rules=digest, split=query.split, tasks=tasks, entrants=entrants))
    return Leaderboard(items=boards, rules=rules)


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
        "errored": sum(each.errored for each in runs),
    }
