import hashlib
import json
from pathlib import Path
from random import Random
from statistics import fmean

import pytest

from opsgym.contract import Chance, Privileged
from opsgym.envs.triage import Triage
from opsgym.episode import Episode


def run(task, policy, seed):
    env, rng = Triage(task), Random(seed)
    episode = Episode.start(env, "test", seed)
    seen = [episode.observe()]
    while not episode.progress.done:
        action = policy.act(episode.state, rng) if isinstance(policy, Privileged) else policy(episode.observe(), rng)
        if action is None:
            return episode.end("ended_by_caller").progress.grade, seen
        episode, info = episode.step(action)
        seen += [episode.observe(), info]
    return episode.progress.grade, seen


def mean_score(task, policy, seeds=60):
    return fmean(run(task, policy, seed)[0]["score"] for seed in range(seeds))


@pytest.mark.parametrize("task", Triage.tasks)
def test_the_baseline_is_clearly_between_chance_and_the_reference(task):
    scores = {name: mean_score(task, policy) for name, policy in Triage.policies.items()}
    chance = Triage(task).chance().score
    assert (scores["reference"], scores["noop"]) == (1, 0)
    assert scores["random"] < chance + 0.05 and chance + 0.1 < scores["baseline"] < 0.85


def test_chance_follows_from_the_balance_of_the_labels():
    assert Triage("urgency_classification").chance() == Chance(0.55, 0.25**5 + 5 * 0.25**4 * 0.5)
    assert vars(Triage("department_routing").chance()) == pytest.approx({"score": 0.2, "success": 0.2**6})
    assert Triage("urgency_classification", {"one_level_off": 0, "two_levels_off": 0}).chance().score == 0.25


@pytest.mark.parametrize("task", Triage.tasks)
def test_never_asking_loses_score(task):
    def incurious(state, rng):
        case = state.queue[0]
        guessed = case.facts.replace(withheld=False, figure=10) if case.facts.missing else case.facts
        return Triage.policies["reference"].act(state.replace(queue=(case.replace(facts=guessed),)), rng)

    assert 0.8 < mean_score(task, Privileged(incurious), seeds=60) < 0.995


@pytest.mark.parametrize(
    "name", ["pasting the ticket", "pasting the policy", "listing problems", "a middle level and one generic reply"]
)
def test_a_blind_reply_earns_next_to_nothing(name):
    policy = Triage("full_triage").shortcuts()[name]
    assert fmean(run("full_triage", policy, seed)[0]["breakdown"]["reply"] for seed in range(30)) < 0.02


def test_the_rules_have_not_changed_without_the_version():
    """If this fails, raise `Triage.version` and add the new digests to golden.json under it."""
    digests = {
        task: hashlib.sha256(
            json.dumps([run(task, policy, seed) for policy in Triage.policies.values() for seed in range(15)]).encode()
        ).hexdigest()[:16]
        for task in Triage.tasks
    }
    assert digests == json.loads(Path(__file__).with_name("golden.json").read_text()).get(str(Triage.version))
