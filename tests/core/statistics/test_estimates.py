from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from opsgym import statistics
from opsgym.statistics import Sample, all_pass, any_pass

RUNS = 1000


@given(st.sampled_from([0.025, 0.975]), *[st.floats(-2, 6).map(lambda power: 10**power)] * 2)
def test_beta_quantiles_match_scipy(share, a, b):
    assert statistics.quantile(share, a, b) == pytest.approx(stats.beta.ppf(share, a, b), abs=1e-7)


@pytest.mark.parametrize(("successes", "count"), [(0, 1), (0, 20), (1, 20), (13, 20), (20, 20), (7, 200), (600, 1000)])
def test_a_success_rates_interval_is_scipys_exact_one(successes, count):
    expected = stats.binomtest(successes, count).proportion_ci(method="exact")
    assert Sample.of([1] * successes + [0] * (count - successes)).interval() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("least", [0, -1])
def test_a_scores_interval_matches_scipys_dirichlet_and_in_a_large_sample_its_t(least):
    values = [0.0, 0.13, 0.4, 0.4, 0.55, 0.7, 0.95, 0.95, 0.97, 1.0] * 2
    weights = stats.dirichlet(np.ones(21)).rvs(200_000, random_state=0)
    expected = np.quantile(weights @ [*values, least], 0.025), np.quantile(weights @ [*values, 1], 0.975)
    assert Sample.of(values).interval(least) == pytest.approx(expected, abs=0.015)
    large = values * 500
    assert Sample.of(large).interval(least) == pytest.approx(
        stats.ttest_1samp(large, 0).confidence_interval(), abs=3e-4
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_an_interval_holds_its_mean_and_stays_in_range(values):
    sample = Sample.of(values)
    low, high = sample.interval()
    assert 0 <= low <= sample.mean <= high <= 1 and low < high


def test_pass_rates_are_the_share_of_all_choices_of_k_repeats():
    for successes in range(7):
        repeats = [True] * successes + [False] * (6 - successes)
        for k in range(1, 7):
            assert all_pass(6, successes, k) == pytest.approx(fmean(map(all, combinations(repeats, k))))
            assert any_pass(6, successes, k) == pytest.approx(fmean(map(any, combinations(repeats, k))))
            assert all_pass(6, successes, k) == pytest.approx(stats.hypergeom.pmf(k, 6, successes, k))


# Each gives the scores of `repeats` tries at scenarios of these difficulties, from 0 to 1, and its true mean.
AGENTS = {
    "coin": (lambda rng, hard, repeats: rng.random((repeats, *hard.shape)) < 0.5, 0.5),
    "seldom fails": (lambda rng, hard, repeats: rng.random((repeats, *hard.shape)) < 0.95, 0.95),
    "seldom succeeds": (lambda rng, hard, repeats: rng.random((repeats, *hard.shape)) < 0.14, 0.14),
    "same on each repeat": (lambda rng, hard, repeats: np.broadcast_to(hard < 0.8, (repeats, *hard.shape)), 0.8),
    "by difficulty": (lambda rng, hard, repeats: rng.random((repeats, *hard.shape)) > hard**2, 2 / 3),
    "partial credit": (lambda rng, hard, repeats: rng.beta(5, 2, (repeats, *hard.shape)), 5 / 7),
    "rare disaster": (
        lambda rng, hard, repeats: np.where(rng.random((repeats, *hard.shape)) < 0.07, 0.1, 0.97),
        0.9091,
    ),
}


def intervals(runs, least=0):
    sums = zip(runs.sum(axis=1).tolist(), (runs**2).sum(axis=1).tolist(), strict=True)
    return [Sample(runs.shape[1], *each).interval(least) for each in sums]


def covered(found, truth):
    return fmean(low <= truth <= high for low, high in found)


@pytest.mark.parametrize(("scenarios", "repeats"), [(20, 1), (20, 4), (200, 1)])
@pytest.mark.parametrize("name", AGENTS)
def test_intervals_cover_the_truth_and_equal_agents_are_seldom_told_apart(name, scenarios, repeats):
    rng = np.random.default_rng(0)
    hard = rng.random((RUNS, scenarios))

    def play(agent):
        return AGENTS[agent][0](rng, hard, repeats).mean(axis=0)

    scores, truth = play(name), AGENTS[name][1]
    assert covered(intervals(scores), truth) >= 0.93
    assert 1 - covered(intervals(scores - play(name), -1), 0) <= 0.06
    assert covered(intervals(scores - play("seldom fails"), -1), truth - 0.95) >= 0.93


def test_a_real_gap_is_found():
    rng = np.random.default_rng(0)
    gaps = (rng.random((RUNS, 200)) < 0.7).astype(float) - (rng.random((RUNS, 200)) < 0.5)
    assert fmean(low > 0 for low, _ in intervals(gaps, -1)) >= 0.95
