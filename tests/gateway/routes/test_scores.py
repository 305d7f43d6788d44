from collections import defaultdict
from statistics import fmean

import pytest
from scipy import stats

from opsgym.statistics import Sample
from tests.gateway.marks import local_only
from tests.support.api import ok, problem

TASK = {"env": "spatial", "tasks": ["object_location"]}


def scenarios(api, evaluation):
    scores = defaultdict(list)
    for each in api.episodes(evaluation=evaluation):
        scores[each["seed"]].append(each["grade"]["score"])
    return scores


def compare(api, a, b):
    api.finished(a), api.finished(b)
    return api.get("/v1/compare", params={"a": a, "b": b})


@local_only
def test_repeats_of_a_scenario_do_not_narrow_its_intervals(api):
    overall = api.finished(api.submit("reference", **TASK, episodes=5, trials=3))["summary"]["overall"]
    exact = stats.binomtest(5, 5).proportion_ci()
    assert (overall["episodes"], overall["scenarios"]) == (15, 5)
    assert overall["score_interval"] == overall["success_interval"] == pytest.approx(exact, abs=1e-6)


def test_pass_rates_follow_from_the_stored_episodes(api):
    evaluation = api.finished(api.submit("random", **TASK, episodes=10, trials=3))
    overall, repeats = evaluation["summary"]["overall"], scenarios(api, evaluation["id"]).values()
    assert overall["pass_all"]["3"] < overall["pass_all"]["1"] == overall["success_rate"] < overall["pass_any"]["3"]
    assert overall["pass_all"]["3"] == pytest.approx(fmean(map(all, repeats)))
    assert overall["pass_any"]["3"] == pytest.approx(fmean(map(any, repeats)))
    assert overall["score_interval"] == pytest.approx(Sample.of(map(fmean, repeats)).interval(), abs=1e-6)


@local_only
def test_invalid_steps_are_counted(api):
    evaluation = api.finished(api.submit("random", tasks=["order_tracking"], episodes=3))
    steps = [step for each in api.episodes(evaluation=evaluation["id"]) for step in api.episode(each["id"])["steps"]]
    assert evaluation["summary"]["overall"]["invalid_steps"] == sum(not step["info"]["valid"] for step in steps) > 0


def test_a_comparison_pairs_the_shared_scenarios_and_names_those_that_flipped(api):
    weak, strong = api.submit("random", **TASK, episodes=24), api.submit("reference", **TASK, episodes=22, seed=4)
    result, lost = (
        ok(compare(api, weak, strong)),
        {seed for seed, [score] in scenarios(api, weak).items() if seed >= 4 and not score},
    )
    overall = result["overall"]

    assert (overall["scenarios"], result["a"]["unpaired"], result["b"]["unpaired"]) == (20, 4, 2)
    assert (overall["difference"], overall["b_ahead"], overall["verdict"]) == (len(lost) / 20, len(lost), "b_better")
    assert {(each["seed"], each["solved_by"]) for each in result["flipped"]} == {(seed, "b") for seed in lost}
    flip = result["flipped"][0]
    assert [api.episode(flip[name])["grade"]["success"] for name in ("episode_a", "episode_b")] == [False, True]

    backwards = ok(api.get("/v1/compare", params={"a": "reference", "b": "random"}))["overall"]
    assert (backwards["verdict"], backwards["interval"]) == ("a_better", [-each for each in overall["interval"][::-1]])
    assert ok(compare(api, weak, weak))["overall"]["verdict"] == "no_clear_difference"


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"config": {"rewards": {"completion": 2}}}, "unlike_rules", "config.rewards.completion"),
        ({"split": "train"}, "nothing_shared", "split"),
        ({"seed": 1}, "nothing_shared", "seeds"),
    ],
)
@local_only
def test_evaluations_with_different_rules_or_scenarios_are_not_compared(api, fields, code, cause):
    a, b = (api.submit("noop", tasks=["order_tracking"], episodes=1, **each) for each in ({}, fields))
    assert cause in problem(compare(api, a, b), 409, code)["detail"]
