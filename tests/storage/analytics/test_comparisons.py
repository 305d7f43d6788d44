import pytest

from opsgym.api.evaluations import Caps
from opsgym.errors import Conflict
from opsgym_storage.analytics.comparisons import compare


def compared(store, a, b):
    return compare(store.database, "p", a, b, 100)


def test_erroring_on_hard_scenarios_wins_no_comparison(store):
    strong = store.evaluate("strong", lambda trial: trial.seed >= 9, episodes=40)
    erring = store.evaluate("erring", lambda trial: 1 if trial.seed < 12 else None, episodes=40)
    for _ in ("as it ended", "while its errored trials wait to be tried again"):
        result = compared(store, strong, erring)
        overall = result.overall
        assert (overall.scenarios, overall.mean_a, overall.mean_b) == (40, 0.775, 0.3)
        assert (overall.verdict, result.b.ungraded, result.flips) == ("no_clear_difference", 28, 9)
        assert compared(store, erring, strong).overall.verdict == "no_clear_difference"
        store.evaluations.resume(erring, Caps())
    store.work(lambda trial: 0)
    assert compared(store, strong, erring).overall.verdict == "a_better"


def test_a_few_errors_do_not_hide_a_wide_gap(store):
    poor = store.evaluate("poor", lambda trial: 0.1)
    good = store.evaluate("good", lambda trial: 1 if trial.seed else None)
    assert compared(store, poor, good).overall.verdict == "b_better"


def test_results_under_two_secrets_are_not_compared(store):
    a, b = (store.evaluate(split="private", secret_id=secret, episodes=1) for secret in ("k1", "k2"))
    with pytest.raises(Conflict, match="secret_id") as refusal:
        compared(store, a, b)
    assert refusal.value.code == "unlike_rules"
