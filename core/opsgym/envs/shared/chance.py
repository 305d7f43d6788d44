"""Computes a task's chance level, for the audit, from how often each answer is right."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from statistics import fmean

from opsgym import Chance

CreditDistribution = Sequence[tuple[float, float]]
"""Each credit that a guess at one item can earn, with its probability."""


def guessing_chance(items: Sequence[CreditDistribution], succeeds: Callable[[float], bool]) -> Chance:
    """The expected result of guessing at independent items, when the score is their mean credit."""
    totals = {0.0: 1.0}
    for distribution in items:
        before, totals = totals, defaultdict(float)
        for (total, so_far), (credit, probability) in product(before.items(), distribution):
            totals[round(total + credit, 9)] += so_far * probability
    return Chance(
        score=fmean(math.fsum(credit * probability for credit, probability in distribution) for distribution in items),
        success_rate=math.fsum(probability for total, probability in totals.items() if succeeds(total / len(items))),
    )


def best_chance(guesses: Iterable[Chance]) -> Chance:
    """The highest score and the highest success rate, which may come from different guesses."""
    scores, successes = zip(*((each.score, each.success_rate) for each in guesses), strict=True)
    return Chance(max(scores), max(successes))
