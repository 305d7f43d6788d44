import json

import pytest

from opsgym import registry
from opsgym.envs.tickets.support_policy import URGENCIES
from opsgym.training.decisions import DecisionSampler
from tests.core.audit.quizzes import WORDS, SettlesItsCharges

pytestmark = pytest.mark.slow


def supply(role, horizon, config=None):
    return DecisionSampler(registry.find("supply")("v2_train_easy", config, {"role": role}), "baseline", horizon)


def test_a_purchase_costs_now_and_is_credited_with_what_it_later_earns():
    decisions = list(map(supply("center", 0).decision, range(30)))

    def gains(sampler):
        for decision in decisions:
            wanted = decision.episode.env.policies["baseline"](decision.episode.observe(), None)
            if (buying := wanted.get("central_action", {})).get("central_procurements"):
                replies = json.dumps(buying), json.dumps(buying | {"central_procurements": []})
                with_it, without = (sampler.score_reply(decision, each).reward for each in replies)
                yield with_it - without

    at_once, later = list(gains(supply("center", 0))), list(gains(supply("center", None)))
    assert len(at_once) > 5 and max(at_once) < 0 < max(later)
    assert sum(later) > sum(at_once) / 2  # not all pay, since the guide can still buy a round later


def test_candidates_get_the_same_later_events_and_the_guide_takes_the_other_seats():
    sampler = supply("warehouse", 6)
    decision = sampler.decision(0)
    idle, prose, cut_off, again = (sampler.score_reply(decision, each) for each in ("{}", "Hello.", None, "{}"))
    assert idle == again and not idle.invalid
    assert prose == cut_off and prose.unparsed and prose.reward == pytest.approx(idle.reward - 3)
    wrong = sampler.score_reply(decision, '{"order_decisions": [{"order_id": "x", "decision": "accept"}]}')
    assert wrong.invalid and not wrong.unparsed


def test_decisions_cover_every_round_and_seat_and_never_leave_the_train_split():
    decisions = list(map(supply("joint", 0, {"max_steps": 3}).decision, range(16)))
    assert {each.view for each in decisions} == {"center", "north", "east", "south"}
    assert {each.episode.progress.step_count for each in decisions} == set(range(3))
    assert {each.scenario.split for each in decisions} == {"train"}
    for each in decisions:
        assert f"Round {each.episode.progress.step_count + 1} of" in each.prompt[-1]["content"]


@pytest.mark.parametrize(("horizon", "stall"), [(None, "zzz"), (6, "zzz"), (None, '{"action_type": "request_info"}')])
def test_leaving_the_work_to_the_guide_pays_less_than_any_constant_answer(horizon, stall):
    sampler = DecisionSampler(registry.find("triage")("urgency_classification"), "baseline", horizon)
    decisions = list(map(sampler.decision, range(30)))

    def earned(reply):
        return sum(sampler.score_reply(each, reply).reward for each in decisions)

    answers = [json.dumps({"action_type": "classify", "urgency": each}) for each in URGENCIES]
    assert earned(stall) < min(map(earned, answers))


@pytest.mark.parametrize("name", registry.names())
def test_every_environment_can_be_sampled_with_every_policy(name):
    env = registry.find(name)()
    for guide in env.policies:
        sampler = DecisionSampler(env, guide, 2)
        decision = sampler.decision(1)
        assert decision.prompt[-1]["role"] == "user" and sampler.score_reply(decision, "Hello.").unparsed


@pytest.mark.parametrize(("guide", "settings"), [("noop", {}), ("reference", {"max_steps": 1})])
def test_a_fork_that_ends_earns_its_settlement_with_or_without_a_last_step(guide, settings):
    class Quitting(SettlesItsCharges):
        policies = SettlesItsCharges.policies | {"noop": lambda observation, rng: None}

    sampler = DecisionSampler(Quitting(config=settings), guide, 1)
    rewards = [sampler.score_reply(sampler.decision(0), json.dumps({"answer": each})).reward for each in WORDS]
    assert sorted(rewards) == [0, 1]  # the wrong answer's own step earns -2
