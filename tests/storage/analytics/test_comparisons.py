import random

import pytest

from opsgym.api.evaluations import Caps, EvaluationBrief, NewEvaluation
from opsgym.errors import Conflict
from opsgym_storage.analytics import setups
from opsgym_storage.analytics.comparisons import compare


def compared(store, a, b, margin=None):
    return compare(store.database, "p", a, b, 100, margin)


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


def test_a_comparison_lists_the_settings_that_differ_and_withholds_the_operators(store):
    old = store.evaluate("old", model="small", episodes=1, system_prompt="Be brief.", token_cap=9)
    endpoint = {"actions": "json", "extra_body": {"user": "hidden-value"}}
    new = store.evaluate("new", model="large", episodes=1, sampling={"temperature": 0}, endpoint=endpoint)
    result = compared(store, old, new)
    assert {each.name: (each.a, each.b, each.withheld) for each in result.setup} == {
        "agent": ("old", "new", False),
        "system_prompt": ("Be brief.", None, False),
        "sampling.temperature": (None, 0, False),
        "model": ("small", "large", False),
        "model.actions": ("tools", "json", False),
        "model.extra_body": (None, None, True),
    }
    assert "hidden-value" not in result.model_dump_json() and result.gate is None
    policy = store.evaluate("baseline", episodes=1)
    assert [each.name for each in compared(store, policy, old).setup] == ["agent", "model", "system_prompt"]


def test_two_external_agents_differ_by_their_digests_and_models():
    def setup(agent, digest, model):
        request = NewEvaluation(env="logistics", agent=agent, external={"digest": digest, "models": {agent: model}})
        return setups.setup_of(EvaluationBrief.model_construct(**dict(request), models={agent: model}), [], {})

    changes = setups.changes(setup("old", "abc", "small"), setup("new", "def", "large"))
    assert [(each.name, each.b) for each in changes] == [
        ("agent", "new"),
        ("external.digest", "def"),
        ("model", "large"),
    ]


@pytest.mark.parametrize("kind", ["sqlite"])
@pytest.mark.parametrize(
    ("scores", "margin", "outcome", "code"),
    [
        ([0] * 6, 0, "failed", "regression"),
        ([0] * 5, 0, "cannot_tell", "too_few_scenarios"),
        ([0] * 10 + [1] * 10, 0.1, "failed", "regression"),
        ([0] * 10 + [1] * 10, 0.3, "passed", "not_shown"),
        ([1] * 20, 0.2, "passed", "within_margin"),
        ([None] + [1] * 19, 0, "passed", "not_shown"),
        ([None] * 2 + [1] * 18, 0, "cannot_tell", "errored_trials"),
        ([None] + [0] * 5 + [1] * 14, 0, "cannot_tell", "errored_trials"),
        ([None] * 5 + [0] * 15, 0, "failed", "regression"),
    ],
)
def test_the_gate_against_a_perfect_agent(store, scores, margin, outcome, code):
    old = store.evaluate("old", episodes=len(scores))
    new = store.evaluate("new", lambda trial: scores[trial.seed], episodes=len(scores))
    gate = compared(store, old, new, margin).gate
    assert (gate.outcome, gate.code) == (outcome, code)


def test_the_gate_does_not_pass_an_unfinished_evaluation_or_one_compared_with_itself(store):
    old, new = store.evaluate("old"), store.submit("new")
    store.work(most=15)
    assert compared(store, old, new, 0).gate.code == compared(store, new, old, 0).gate.code == "unfinished"
    store.evaluations.cancel(new)
    assert compared(store, old, new, 0).gate.code == "unfinished"
    assert compared(store, old, "old", 0).gate.code == "same_evaluation"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqlite"])
def test_the_gate_seldom_fails_equal_agents_and_fails_a_worse_one(store):
    rng = random.Random(0)

    def failures(pairs, old, new):
        def evaluate(chance):
            return store.evaluate(score=lambda trial: float(rng.random() < chance), episodes=20)

        return sum(compared(store, evaluate(old), evaluate(new), 0).gate.outcome != "passed" for _ in range(pairs))

    assert failures(200, 0.5, 0.5) <= 10
    assert failures(20, 0.9, 0.2) >= 18
