"""95% intervals and pass rates. The unit is the scenario, because repeats of one scenario are not independent.

Scores pile up at the ends of their range, where a t interval is far too narrow: twenty perfect scores give it no width
at all. So each bound here assumes that one more value lies at that end of the range, and weights all the values by
a flat Dirichlet (Gaffke's bound). A beta distribution with the same mean and variance approximates the result. For
values of 0 and 1 this is exactly the Clopper-Pearson interval.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from math import exp, fsum, lgamma, log, log1p, prod, sqrt
from statistics import NormalDist
from typing import NamedTuple, Self

from opsgym.types import DIGITS

_PRECISION = 1e-10
_TINY = 1e-300


@lru_cache(4096)
def quantile(share: float, a: float, b: float) -> float:
    """Returns a quantile of the beta distribution, by Newton's method, with bisection if a step leaves the bracket."""
    low, high, mean = 0.0, 1.0, a / (a + b)
    # The normal approximation saves most steps in a large sample, where those near the mean are also the slowest.
    guess = mean + NormalDist().inv_cdf(share) * sqrt(mean * (1 - mean) / (a + b + 1))
    x = guess if low < guess < high else mean
    while high - low > _PRECISION:
        kernel = exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x))
        # The fraction converges quickly only on this side of the mean.
        if x < (a + 1) / (a + b + 2):
            excess = kernel / (a * _continued_fraction(x, a, b)) - share
        else:
            excess = 1 - kernel / (b * _continued_fraction(1 - x, b, a)) - share
        if abs(excess) < _PRECISION:
            break
        low, high = (low, x) if excess > 0 else (x, high)
        step = x - excess * x * (1 - x) / max(kernel, _TINY)
        x = step if low < step < high else (low + high) / 2
    return x


def _continued_fraction(x: float, a: float, b: float) -> float:
    """The continued fraction of the incomplete beta function, by Lentz's method."""
    value = numerators = 1.0
    denominators = 0.0
    for index in range(1, 100_000):
        m = index // 2
        rise = -(a + m) * (a + b + m) if index % 2 else m * (b - m)
        term = rise * x / ((a + index - 1) * (a + index))
        denominators = 1 / (1 + term * denominators or _TINY)
        numerators = 1 + term / numerators or _TINY
        value *= numerators * denominators
        if abs(numerators * denominators - 1) < 1e-14:
            break
    return value


_TAIL = 0.025


def rounded(mean: float) -> float:
    """Means of rounded scores often lie halfway. The first rounding keeps the order of a sum from deciding those."""
    return round(round(mean, DIGITS + 5), DIGITS) + 0.0


class Interval(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Sample:
    """The sums that an estimate needs, which a database can compute."""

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
        return rounded(self.total / self.count) if self.count else None

    def interval(self, least: float = 0) -> Interval | None:
        """Returns the 95% interval of values from `least` to 1. `least` is 0 for scores, and -1 for differences."""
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
    """Returns an interval that allows for missing values, given the sample with them at their lowest and highest."""
    low, high = worst.interval(least), best.interval(least)
    assert low and high
    return Interval(low.low, high.high)


def _bound(count: int, total: float, squares: float, share: float) -> float:
    mean = total / count
    variance = (squares / count - mean**2) / (count + 1)
    if variance < 1e-15 or not 0 < mean < 1:
        return min(1.0, max(0.0, mean))
    weight = mean * (1 - mean) / variance - 1
    return quantile(share, mean * weight, (1 - mean) * weight)


def all_pass(tries: int, successes: int, k: int) -> float:
    """pass^k: the chance that k tries, drawn from `tries`, all succeed."""
    return 0.0 if successes < k else prod((successes - index) / (tries - index) for index in range(k))


def any_pass(tries: int, successes: int, k: int) -> float:
    """pass@k: the chance that at least one of k tries succeeds."""
    return 1 - all_pass(tries, tries - successes, k)
