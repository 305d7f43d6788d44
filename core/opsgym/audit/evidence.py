"""Tests whether a mean is above chance, for values in [0, 1] of any distribution and any sample size."""

import math
from collections.abc import Sequence

_STAKES = (0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 0.99)
_ROUNDING = 1e-6  # scores have six digits


def _log_evidence(values: Sequence[float], chance: float) -> float:
    """The log of what a gambler's wealth grows by, staking a fixed share on each value at odds that are fair at chance.

    If the true mean is at most `chance`, the expected growth is at most 1, and so is its average over several stakes.
    By Markov's inequality it then reaches 1/p with a probability of at most p.
    """
    level = chance + _ROUNDING
    logs = [math.fsum(math.log1p(stake * (value / level - 1)) for value in values) for stake in _STAKES]
    top = max(logs)
    return top + math.log(math.fsum(math.exp(each - top) for each in logs) / len(logs))


def beats(values: Sequence[float], chance: float, false_alarms: float) -> bool:
    """Wrongly true with a probability of at most `false_alarms`."""
    if chance == 0:  # then no value above 0 is luck
        return any(values)
    return _log_evidence(values, chance) >= -math.log(false_alarms)
