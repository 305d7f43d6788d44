"""Ranks the entrants of one board on scenarios that all of them have played, so that none gains by an easier draw."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

from opsgym.statistics import Sample
from opsgym.types import Json

Seeds = Mapping[str, Set[int]]  # by task

_ENOUGH = 10


class Result(NamedTuple):
    """The means over an entrant's repeats of one scenario."""

    score: float
    success: float


@dataclass(eq=False)
class Competitor:
    results: dict[str, dict[int, Result]] = field(default_factory=dict)  # by task and seed

    @property
    def seeds(self) -> Seeds:
        return {task: results.keys() for task, results in self.results.items()}

    @property
    def size(self) -> int:
        return sum(map(len, self.results.values()))

    def on(self, seeds: Seeds) -> list[Result]:
        return [self.results[task][seed] for task in sorted(seeds) for seed in sorted(seeds[task])]


def rank(players: list[Competitor]) -> tuple[dict[str, int], list[Json]]:
    """The number of shared scenarios in each task, and for each player the fields of its standing."""
    tasks = sorted({task for each in players for task in each.results})
    ranked, shared = _field([each for each in players if tasks and len(each.results) == len(tasks)])
    results = {each: each.on(shared if each in ranked else each.seeds) for each in players}
    means = {each: Sample.of(result.score for result in results[each]).mean or 0 for each in ranked}
    first = max(means, key=means.__getitem__, default=None)

    def standing(player: Competitor) -> Json:
        if first is None or player not in ranked:
            return {"rank": None, "clearly_behind": None, "note": _why_not(player, tasks, shared)}
        pairs = zip(results[player], results[first], strict=True)
        gap = Sample.of(own.score - best.score for own, best in pairs).interval(least=-1)
        place = 1 + sum(mean > means[player] for mean in means.values())
        return {"rank": place, "clearly_behind": gap and gap.high < 0, "note": None}

    sizes = {task: len(shared.get(task, ())) for task in tasks}
    return sizes, [standing(each) | _scores(results[each]) | {"scenarios": each.size} for each in players]


def _field(contenders: list[Competitor]) -> tuple[list[Competitor], Seeds]:
    """As many as can be found that share enough scenarios in each task, and those scenarios.

    Enough is ten, or half of what the widest contender has, so a brief try cannot shrink the board to its own size.
    """
    contenders = sorted(contenders, key=lambda each: -each.size)
    if not contenders:
        return [], {}
    enough = {task: min(_ENOUGH, ceil(len(seeds) / 2)) for task, seeds in contenders[0].seeds.items()}

    def around(anchor: Competitor) -> tuple[list[Competitor], Seeds]:
        members, shared = [], anchor.seeds
        for each in contenders:
            narrowed = {task: shared[task] & seeds for task, seeds in each.seeds.items()}
            if all(len(narrowed[task]) >= least for task, least in enough.items()):
                members.append(each)
                shared = narrowed
        return members, shared

    return max(map(around, contenders), key=lambda found: (len(found[0]), sum(map(len, found[1].values()))))


def _why_not(player: Competitor, tasks: list[str], shared: Seeds) -> str:
    if not player.results:
        return "It has no graded episode."
    if missing := [task for task in tasks if task not in player.results]:
        return f"It has no grade in {', '.join(missing)}."
    played = sum(len(seeds & player.seeds[task]) for task, seeds in shared.items())
    return f"It has played only {played:,} of the board's {sum(map(len, shared.values())):,} scenarios."


def _scores(results: list[Result]) -> Json:
    score, success = Sample.of(each.score for each in results), Sample.of(each.success for each in results)
    return {
        "mean_score": score.mean,
        "score_interval": score.interval(),
        "success_rate": success.mean,
        "success_interval": success.interval(),
    }
