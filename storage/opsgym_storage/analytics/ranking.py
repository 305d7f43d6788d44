"""Ranks the entrants of one board. An entrant's score depends on its own attempts alone."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from math import sqrt
from typing import NamedTuple, Self

from opsgym.api.history import BOARD_EPISODES
from opsgym.statistics import Sample
from opsgym.types import Json
from opsgym_storage.analytics.attempts import Attempts


@dataclass(frozen=True)
class Scenarios:
    """What a board ranks on: each of these tasks with each of these seeds."""

    tasks: tuple[str, ...]
    seeds: range

    def __len__(self) -> int:
        return len(self.tasks) * len(self.seeds)


def band_number(seed: int) -> int:
    """Bands of seeds end where the standard boards do: at 20, and at each doubling of that."""
    return (seed // BOARD_EPISODES).bit_length()


def band_seeds(number: int) -> range:
    stop = BOARD_EPISODES << number
    return range(stop // 2 if number else 0, stop)


class Band(NamedTuple):
    """The sums of attempts at one task in a range of seeds: the finished ones, or one evaluation's unfinished ones."""

    seeds: range
    unfinished: str | None  # that evaluation
    graded: int
    seed_total: int
    score: Sample
    success: Sample

    @classmethod
    def of(cls, attempts: Attempts) -> dict[str, list[Self]]:
        """The bands of each task."""
        members = defaultdict(list)
        for (task, seed), attempt in attempts.items():
            members[task, band_number(seed), attempt.unfinished].append((seed, attempt))
        bands = defaultdict(list)
        for (task, number, unfinished), pairs in members.items():
            seeds, own = zip(*pairs, strict=True)
            score, success = Sample.of(each.score for each in own), Sample.of(each.success for each in own)
            graded = sum(each.graded > 0 for each in own)
            bands[task].append(cls(band_seeds(number), unfinished, graded, sum(seeds), score, success))
        return bands

    @property
    def has_no_gap(self) -> bool:
        """Whether its attempts are at the first seeds of its range. Any other seeds would add up to more."""
        count = self.score.count
        return self.seed_total == count * self.seeds.start + count * (count - 1) // 2


@dataclass(eq=False)
class Competitor:
    """`read` gives its attempts at some tasks and seeds, for the few questions that its bands cannot answer."""

    bands: dict[str, list[Band]]  # by task
    read: Callable[[Collection[str], range], Attempts]

    @classmethod
    def of(cls, attempts: Attempts) -> Self:
        def read(tasks: Collection[str], seeds: range) -> Attempts:
            return {(task, seed): each for (task, seed), each in attempts.items() if task in tasks and seed in seeds}

        return cls(Band.of(attempts), read)

    def played(self, tasks: Collection[str]) -> list[Band]:
        return [band for task in tasks for band in self.bands.get(task, ())]

    def on(self, board: Scenarios) -> list[Band]:
        seeds = board.seeds
        bands = [each for each in self.played(board.tasks) if each.seeds[0] <= seeds[-1] and seeds[0] <= each.seeds[-1]]
        if all(each.seeds[0] in seeds and each.seeds[-1] in seeds for each in bands):
            return bands
        return Competitor.of(self.read(board.tasks, seeds)).played(board.tasks)

    def seeds_finished(self, board: Scenarios) -> int:
        """How many consecutive seeds, from the board's first, it has finished in every task."""
        return min(self._first_gap(task, board.seeds.start) for task in board.tasks) - board.seeds.start

    def _first_gap(self, task: str, seed: int) -> int:
        for band in sorted(self.played([task]), key=lambda each: each.seeds.start):
            if band.unfinished or seed not in band.seeds:
                continue
            if seed == band.seeds.start and band.has_no_gap:
                seed += band.score.count
            else:
                attempts = self.read([task], range(seed, band.seeds.stop))
                while (each := attempts.get((task, seed))) and each.finished:
                    seed += 1
        return seed


def rank(competitors: list[Competitor], board: Scenarios) -> list[Json]:
    """The ranking fields of each competitor's leaderboard entry."""
    results = {each: each.on(board) for each in competitors}
    scores = {
        each: sum((band.score for band in results[each] if not band.unfinished), Sample()) for each in competitors
    }
    means = {each: scores[each].mean or 0 for each in competitors if scores[each].count == len(board)}
    first = max(means, key=means.__getitem__, default=None)

    @cache
    def attempts(competitor: Competitor) -> Attempts:
        return competitor.read(board.tasks, board.seeds)

    def standing(competitor: Competitor) -> Json:
        if first is None or competitor not in means:
            note = _why_unranked(competitor, board, results[competitor], scores[competitor].count)
            return {"rank": None, "clearly_behind": None, "note": note} | _scores(competitor.played(board.tasks))
        is_behind = _is_behind_however_paired(scores[competitor], scores[first])
        if is_behind is None:
            best = attempts(first)
            is_behind = _is_below_zero(
                Sample.of(own.score - best[at].score for at, own in attempts(competitor).items())
            )
        place = 1 + sum(mean > means[competitor] for mean in means.values())
        return {"rank": place, "clearly_behind": is_behind, "note": None} | _scores(results[competitor])

    return [
        standing(each)
        | {"finished": scores[each].count, "seeds_finished": each.seeds_finished(board)}
        | {"scenarios": sum(band.graded for band in each.played(each.bands))}
        for each in competitors
    ]


def _is_behind_however_paired(own: Sample, best: Sample) -> bool | None:
    """Whether the gap is clear, or None if that depends on how the two sides' scores pair up.

    The gap's spread is between the difference and the sum of the sides' spreads, and more spread makes it less clear.
    """
    count, total = own.count, own.total - best.total
    one, other = (sqrt(max(0, each.squares - each.total**2 / count)) for each in (own, best))
    least, most = (min(count, total**2 / count + spread**2) for spread in (one - other, one + other))
    if _is_below_zero(Sample(count, total, most)):
        return True
    return None if _is_below_zero(Sample(count, total, least)) else False


def _is_below_zero(gaps: Sample) -> bool:
    interval = gaps.interval(least=-1)
    return interval is not None and interval.high < 0


def _why_unranked(competitor: Competitor, board: Scenarios, results: list[Band], finished: int) -> str:
    note = f"It has finished {finished:,} of the board's {len(board):,} scenarios."
    if missing := [task for task in board.tasks if not competitor.played([task])]:
        note += f" It has not played {', '.join(missing)}."
    if unfinished := [each.unfinished for each in results if each.unfinished]:
        note += f" Evaluation {min(unfinished)} has trials that errored or have not ended. Resume it if it has stopped."
    return note


def _scores(results: list[Band]) -> Json:
    results = results if any(each.graded for each in results) else []
    score, success = sum((each.score for each in results), Sample()), sum((each.success for each in results), Sample())
    return {
        "mean_score": score.mean,
        "score_interval": score.interval(),
        "success_rate": success.mean,
        "success_interval": success.interval(),
    }
