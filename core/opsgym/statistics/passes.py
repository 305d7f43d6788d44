"""Unbiased estimates, from one scenario's repeats, of how `k` fresh tries at it would go."""

from math import prod


def all_pass(tries: int, successes: int, k: int) -> float:
    """pass^k: the chance that all of them succeed."""
    return 0.0 if successes < k else prod((successes - index) / (tries - index) for index in range(k))


def any_pass(tries: int, successes: int, k: int) -> float:
    """pass@k: the chance that at least one does."""
    return 1 - all_pass(tries, tries - successes, k)
