"""Ranks entrants on a fixed set of scenarios. An entrant's score there depends on its own episodes alone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from opsgym.api.history import BOARD_EPISODES
from opsgym.statistics import Sample
from opsgym.types import Json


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
        """How many seeds in a row it has finished in every task, from the board's first."""

        def has_gap(seed: int) -> bool:
            return not all((each := self.attempts.get((task, seed))) and each.finished for task in board.tasks)

        return next(filter(has_gap, count(board.seeds.start))) - board.seeds.start


def standard_boards(
    planned: Mapping[str, Iterable[range]], every_task: Sequence[str], first: int, episodes: int | None
) -> Iterator[Scenarios]:
    """The largest standard boards within the seeds that one entrant's evaluations planned for each task.

    A standard board has every task or one. It has `episodes` seeds from `first`, or else 20, 40, 80 and so on.
    """
    sizes = {task: _standard_size(_unbroken(seeds, first), episodes) for task, seeds in planned.items()}
    if whole := min((sizes.get(task, 0) for task in every_task), default=0):
        yield Scenarios(tuple(every_task), range(first, first + whole))
    for task, size in sizes.items():
        if size > whole or (size and task not in every_task):
            yield Scenarios((task,), range(first, first + size))


def _unbroken(planned: Iterable[range], first: int) -> int:
    """How many seeds in a row these ranges cover, from `first`."""
    stop = first
    for seeds in sorted(planned, key=lambda each: each.start):
        if seeds.start <= stop:
            stop = max(stop, seeds.stop)
    return stop - first


def _standard_size(most: int, episodes: int | None) -> int:
    if most < (episodes or BOARD_EPISODES):
        return 0
    return episodes or BOARD_EPISODES << ((most // BOARD_EPISODES).bit_length() - 1)


def rank(players: list[Competitor], board: Scenarios) -> list[Json]:
    """For each player, the fields of its row."""
    results = {each: each.finished(board) for each in players}
    ranked = [each for each in players if len(results[each]) == len(board)]
    means = {each: Sample.of(result.score for result in results[each]).mean or 0 for each in ranked}
    first = max(means, key=means.__getitem__, default=None)

    def standing(player: Competitor) -> Json:
        if first is None or player not in means:
            own = [each for (task, _), each in player.attempts.items() if task in board.tasks]
            note = _why_unranked(player, board, len(results[player]))
            return {"rank": None, "clearly_behind": None, "note": note} | _scores(own)
        pairs = zip(results[player], results[first], strict=True)
        gap = Sample.of(own.score - best.score for own, best in pairs).interval(least=-1)
        place = 1 + sum(mean > means[player] for mean in means.values())
        return {"rank": place, "clearly_behind": gap and gap.high < 0, "note": None} | _scores(results[player])

    def counts(player: Competitor) -> Json:
        graded = sum(each.graded > 0 for each in player.attempts.values())
        return {"scenarios": graded, "finished": len(results[player]), "seeds_finished": player.seeds_finished(board)}

    return [standing(each) | counts(each) for each in players]


def _why_unranked(player: Competitor, board: Scenarios, finished: int) -> str:
    note = f"It has finished {finished:,} of the board's {len(board):,} scenarios."
    played = {task for task, _ in player.attempts}
    if missing := [task for task in board.tasks if task not in played]:
        note += f" It has not played {', '.join(missing)}."
    unfinished = {
        each.evaluation
        for (task, seed), each in player.attempts.items()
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
