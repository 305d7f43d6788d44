"""Works out a chance level from the balance of the answers."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from statistics import fmean

from opsgym.environment import Chance

Outcomes = Sequence[tuple[float, float]]
"""Each credit that a guess at one item can earn, with its probability."""


def guessing(items: Sequence[Outcomes], succeeds: Callable[[float], bool]) -> Chance:
    """For independent items, where the score is their mean credit."""
    totals = {0.0: 1.0}
    for outcomes in items:
        before, totals = totals, defaultdict(float)
        for (total, so_far), (credit, odds) in product(before.items(), outcomes):
            totals[round(total + credit, 9)] += so_far * odds
    return Chance(
        score=fmean(math.fsum(credit * odds for credit, odds in outcomes) for outcomes in items),
        success_rate=math.fsum(odds for total, odds in totals.items() if succeeds(total / len(items))),
    )


def best(guesses: Iterable[Chance]) -> Chance:
    """One guess may be best for the score, and another for success."""
    scores, successes = zip(*((each.score, each.success_rate) for each in guesses), strict=True)
    return Chance(max(scores), max(successes))
