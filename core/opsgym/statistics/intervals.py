"""95% intervals for the mean of bounded values.

Scores pile up at the ends of their range, where a t interval is far too narrow: twenty perfect scores give it no width
at all. So each bound here assumes that one more value lies at that end of the range, and weighs all the values by
a flat Dirichlet (Gaffke's bound). The beta distribution with that mean and variance stands in for the result. For
values of 0 and 1 this is exactly the Clopper-Pearson interval.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import fsum
from typing import NamedTuple, Self

from opsgym.statistics import beta
from opsgym.types import DIGITS

_TAIL = 0.025


class Interval(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Sample:
    """The sums that an estimate needs, which a database can work out."""

    count: int = 0
    total: float = 0
    squares: float = 0

    @classmethod
    def of(cls, values: Iterable[float]) -> Self:
        values = list(values)
        return cls(len(values), fsum(values), fsum(each * each for each in values))

    def __add__(self, other: "Sample") -> "Sample":
        return Sample(self.count + other.count, self.total + other.total, self.squares + other.squares)

    @property
    def mean(self) -> float | None:
        return round(self.total / self.count, DIGITS) + 0.0 if self.count else None

    def interval(self, least: float = 0) -> Interval | None:
        """For values from `least` to 1: scores, or with -1 the differences between two."""
        if not self.count:
            return None
        span = 1 - least
        total = (self.total - self.count * least) / span
        squares = (self.squares - 2 * least * self.total + self.count * least**2) / span**2
        bounds = (
            _bound(self.count + 1, total, squares, _TAIL),
            _bound(self.count + 1, total + 1, squares + 1, 1 - _TAIL),
        )
        return Interval(*(round(least + span * each, DIGITS) + 0.0 for each in bounds))


def spanning(worst: Sample, best: Sample, least: float = 0) -> Interval:
    """An interval that holds whatever some unknown values are, given the sample with them at their worst and best."""
    low, high = worst.interval(least), best.interval(least)
    assert low and high
    return Interval(low.low, high.high)


def _bound(count: int, total: float, squares: float, share: float) -> float:
    mean = total / count
    variance = (squares / count - mean**2) / (count + 1)
    if variance < 1e-15 or not 0 < mean < 1:
        return min(1.0, max(0.0, mean))
    weight = mean * (1 - mean) / variance - 1
    return beta.quantile(share, mean * weight, (1 - mean) * weight)
