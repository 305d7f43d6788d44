"""Quantiles of the beta distribution: the one thing that the intervals would need SciPy and NumPy for."""

from functools import lru_cache
from math import exp, lgamma, log, log1p

_PRECISION = 1e-10
_TINY = 1e-300


@lru_cache(4096)
def quantile(share: float, a: float, b: float) -> float:
    """Newton's method, which falls back on halving whenever a step would leave the bracket."""
    low, high, x = 0.0, 1.0, a / (a + b)
    while high - low > _PRECISION:
        kernel = exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x))
        # The fraction converges quickly only on this side of the mean.
        if x < (a + 1) / (a + b + 2):
            excess = kernel / (a * _fraction(x, a, b)) - share
        else:
            excess = 1 - kernel / (b * _fraction(1 - x, b, a)) - share
        if abs(excess) < _PRECISION:
            break
        low, high = (low, x) if excess > 0 else (x, high)
        step = x - excess * x * (1 - x) / max(kernel, _TINY)
        x = step if low < step < high else (low + high) / 2
    return x


def _fraction(x: float, a: float, b: float) -> float:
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
