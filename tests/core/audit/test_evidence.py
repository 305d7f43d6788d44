from math import comb

import pytest

from opsgym.audit.checks.shortcuts import beats


def alarm_rate(true_rate, chance, count, false_alarms):
    """Exactly how often so many coin flips are said to beat chance."""
    return sum(
        comb(count, wins) * true_rate**wins * (1 - true_rate) ** (count - wins)
        for wins in range(count + 1)
        if beats([1] * wins + [0] * (count - wins), chance, false_alarms)
    )


@pytest.mark.parametrize("count", [1, 5, 40, 200])
@pytest.mark.parametrize("chance", [0.02, 0.25, 0.5, 0.9])
def test_play_at_chance_raises_no_more_alarms_than_allowed(chance, count):
    assert alarm_rate(chance, chance, count, 0.01) <= 0.01


def test_a_full_audit_catches_a_coin_that_wins_three_times_in_five():
    assert alarm_rate(0.6, 0.5, 1000, 0.001 / 20) > 0.9


def test_a_steady_gain_is_caught_however_small_and_a_steady_tie_never():
    assert beats([0.51] * 1000, 0.5, 0.001 / 20)
    assert not beats([0.213334] * 10_000, 0.64 / 3, 0.001)


def test_one_win_beats_a_chance_of_zero():
    assert beats([1] + [0] * 99, 0, 0.001)
