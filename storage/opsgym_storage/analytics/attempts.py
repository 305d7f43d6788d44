"""Finds the attempt that counts on a leaderboard, for each entrant and scenario."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection, Integer, cast, func, select

from opsgym_storage.analytics.groups import Groups, Key
from opsgym_storage.sql.rows import EXTERNAL_SETUP
from opsgym_storage.sql.tables import episodes, evaluations, trials

IS_ERRORED_TRIAL = (episodes.c.ending == "errored") & episodes.c.setup.is_not(None)


class Attempt(NamedTuple):
    """One evaluation's repeats of one scenario. In the means, a repeat that errored counts as 0."""

    evaluation: str
    graded: int
    finished: bool
    score: float
    success: float

    @property
    def unfinished(self) -> str | None:
        """Its evaluation, if some repeats have no grade."""
        return None if self.finished else self.evaluation


Attempts = dict[tuple[str, int], Attempt]  # by task and seed


class Start(NamedTuple):
    """A scenario that an entrant started, although its evaluation has no stored episode for it."""

    key: Key
    evaluation: str
    task: str
    seed: int
    created_at: datetime


def first_attempts(connection: Connection, entrants: Groups, unstored: Iterable[Start]) -> defaultdict[Key, Attempts]:
    """Only the first evaluation to play a scenario counts, so running it again cannot improve a rank.

    An episode that errored before its first step showed nothing about the scenario, so it does not count as played.
    An external agent's does, because the agent has seen the first observation.
    """
    found: defaultdict[Key, Attempts] = defaultdict(dict)
    earliest: dict[tuple[Key, str, int], tuple[bool, datetime, str]] = {}

    def keep_if_first(start: Start, attempt: Attempt, is_played: bool) -> None:
        place, order = (start.key, start.task, start.seed), (not is_played, start.created_at, start.evaluation)
        earliest[place] = min(order, earliest.get(place, order))
        if earliest[place][-1] == start.evaluation:
            found[start.key][start.task, start.seed] = attempt

    # These come first, so that a retry keeps the start time of the episode that it continues.
    for each in chain(unstored, _replaced(connection, entrants)):
        keep_if_first(each, Attempt(each.evaluation, graded=0, finished=False, score=0, success=0), is_played=True)
    played = evaluations.c.id.in_(entrants.source.with_only_columns(episodes.c.evaluation))
    requests = {
        row.id: row.request for row in connection.execute(select(*evaluations.c["id", "request"]).where(played))
    }
    statement = entrants.select(
        func.min(episodes.c.created_at),
        func.count(),
        func.count(episodes.c.score),
        func.sum(episodes.c.step_count),
        func.coalesce(func.sum(episodes.c.score), 0),
        func.sum(cast(episodes.c.success, Integer)),
        within=episodes.c["evaluation", "task", "seed"],
    ).where(episodes.c.evaluation.is_not(None))
    width = len(entrants.keys)
    for row in connection.execute(statement.execution_options(yield_per=10_000)):
        start, (stored, graded, steps, total, successes) = Start(row[:width], *row[width:-5]), row[-5:]
        if request := requests.get(start.evaluation):
            attempt = Attempt(start.evaluation, graded, graded >= request["trials"], total / stored, successes / stored)
            keep_if_first(start, attempt, is_played=bool(graded or steps or request.get("external")))
    return found


def _replaced(connection: Connection, entrants: Groups) -> Iterator[Start]:
    """The errored episodes that were played, and that a resume has removed from their evaluation."""
    continued_in = select(trials.c.evaluation).where(trials.c.previous == episodes.c.id).scalar_subquery()
    columns = *episodes.c["id", "parent", "task", "seed", "step_count", "created_at"], continued_in.label("evaluation")
    statement = entrants.select(within=columns).where(IS_ERRORED_TRIAL, episodes.c.evaluation.is_(None))
    errored = {row.id: row for row in connection.execute(statement)}
    for last in errored.values():
        earlier = last if last.evaluation else None
        while earlier:
            if earlier.step_count or earlier.key_setup.startswith(EXTERNAL_SETUP):
                key = earlier[: len(entrants.keys)]
                yield Start(key, last.evaluation, earlier.task, earlier.seed, earlier.created_at)
            earlier = errored.get(earlier.parent)
