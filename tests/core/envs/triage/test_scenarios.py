from statistics import fmean

import pytest

from opsgym.environment import Chance, Privileged
from opsgym.envs.triage import Triage
from tests.core.envs.playing import mean_score, played


@pytest.mark.parametrize("task", Triage.tasks)
def test_the_baseline_is_clearly_between_chance_and_the_reference(task):
    means = {name: mean_score(Triage(task), name, 30) for name in Triage.policies}
    chance = Triage(task).chance().score
    assert (means["reference"], means["noop"]) == (1, 0)
    assert means["random"] < chance + 0.05 and chance + 0.1 < means["baseline"] < 0.85


def test_chance_follows_from_the_balance_of_the_labels():
    assert Triage("urgency_classification").chance() == Chance(0.55, 0.25**5 + 5 * 0.25**4 * 0.5)
    assert vars(Triage("department_routing").chance()) == pytest.approx({"score": 0.2, "success_rate": 0.2**6})
    assert Triage("urgency_classification", {"one_level_off": 0, "two_levels_off": 0}).chance().score == 0.25


@pytest.mark.parametrize("task", Triage.tasks)
def test_never_asking_loses_score(task):
    def never_asking(state, rng):
        case = state.queue[0]
        guessed = case.facts.replace(withheld=False, figure=10) if case.facts.missing else case.facts
        return Triage.policies["reference"].act(state.replace(queue=(case.replace(facts=guessed),)), rng)

    assert 0.8 < mean_score(Triage(task), Privileged(never_asking), 30) < 0.995


@pytest.mark.parametrize("name", ["pasting the ticket", "listing every next step"])
def test_prose_alone_earns_none_of_the_reply(name):
    grades = [played(Triage("full_triage"), name, seed).last.progress.grade for seed in range(8)]
    assert fmean(each["breakdown"]["reply"] for each in grades) == 0


def test_chance_is_about_what_the_best_play_that_reads_only_its_rewards_scores():
    env = Triage("full_triage")
    assert mean_score(env, "reading the rewards", 100) == pytest.approx(env.chance().score, abs=0.025)
