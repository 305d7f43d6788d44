import json

import pytest

from opsgym import registry
from opsgym.api.episodes import Turn
from opsgym.envs.tickets.support_policy import URGENCIES
from opsgym.episode import Episode
from opsgym.training.chat_format import Reply
from opsgym.training.decisions import DecisionPlayer
from tests.core.audit.quizzes import WORDS, SettlesItsCharges

pytestmark = pytest.mark.slow

CUT_OFF = "{}..."


class Bytes:
    """A chat format whose prompt is the last message, and whose tokens are bytes."""

    native_tools, window = False, 10**9

    def prompt(self, messages, tools):
        return list(messages[-1]["content"].encode())

    def turn(self, prompt, reply):
        text = bytes(reply).decode()
        return Turn(content=text, finish_reason="length" if text == CUT_OFF else "stop")


def group(player, *replies, seed=0):
    """Plays the first reply, and gives the rollouts of all."""
    return player.groups([seed], len(replies), lambda prompts: [Reply(list(each.encode())) for each in replies])[0]


def supply(role, config=None):
    return registry.find("supply")("v2_train_easy", config, {"role": role})


def test_a_purchase_costs_now_and_is_credited_with_what_it_later_earns():
    def gains(horizon):
        env = supply("center")
        player, episode = DecisionPlayer(env, Bytes(), "baseline", horizon), Episode.start(env, "train", 0)
        while not episode.progress.done:
            action = env.policies["baseline"](episode.observe(), None)
            buying, episode = action.get("central_action", {}), episode.step(action)[0]
            with_it, without = group(player, json.dumps(buying), json.dumps(buying | {"central_procurements": []}))
            if buying.get("central_procurements"):
                yield with_it.reward - without.reward

    at_once, later = list(gains(0)), list(gains(None))
    assert len(at_once) > 3 and max(at_once) < 0 < max(later)
    assert sum(later) > 0 > sum(gains(6))  # six rounds are too few for the early purchases to pay


def test_the_guides_own_action_earns_nothing_in_any_round():
    env = supply("center")
    player, episode = DecisionPlayer(env, Bytes(), "baseline"), Episode.start(env, "train", 0)
    while not episode.progress.done:
        action = env.policies["baseline"](episode.observe(), None)
        wrong = {"central_liquidations": [{"sku": "nothing", "units": 1}]}
        own, other = group(player, *map(json.dumps, (action.get("central_action", {}), wrong)))
        assert own.reward == 0 != other.reward
        episode = episode.step(action)[0]


def test_replies_get_the_same_later_events_and_the_guide_takes_the_other_seats():
    unknown_order = '{"order_decisions": [{"order_id": "x", "decision": "accept"}]}'
    player = DecisionPlayer(supply("warehouse"), Bytes(), "baseline")
    idle, prose, cut_off, again, wrong = group(player, "{}", "Hello.", CUT_OFF, "{}", unknown_order)
    assert idle == again and not idle.invalid
    assert prose.unparsed and cut_off.unparsed and prose.reward == cut_off.reward == pytest.approx(idle.reward - 3)
    assert wrong.invalid and not wrong.unparsed


def test_an_unreadable_reply_never_earns_more_than_a_poor_plan():
    poor = json.dumps({"central_replenishments": [{"to_warehouse": "nowhere", "sku": "fresh_milk", "units": 1}] * 9})

    def rewards(*replies):
        return [each.reward for each in group(DecisionPlayer(supply("center"), Bytes(), "baseline"), *replies)]

    (_, alone), (idle, planned, cut_off) = rewards("{}", CUT_OFF), rewards("{}", poor, CUT_OFF)
    assert idle > alone > planned == cut_off


def test_groups_cover_every_round_and_then_start_new_episodes():
    player = DecisionPlayer(supply("joint", {"max_steps": 3}), Bytes(), "baseline", 0)
    prompts = [bytes(group(player, "{}", "{}", seed=seed)[0].prompt).decode() for seed in range(30)]
    assert all(f"Round {number % 3 + 1} of" in each for number, each in enumerate(prompts))
    assert len(set(prompts)) > 20


def test_the_groups_of_an_update_are_spread_over_the_rounds():
    player = DecisionPlayer(supply("center"), Bytes(), "baseline", 0)
    for rounds in ((1, 4, 7, 10), (2, 5, 8, 11), (3, 6, 9, 12), (4, 7, 10, 1)):
        groups = player.groups(range(4), 2, lambda prompts: [Reply(list(b"{}"))] * len(prompts))
        assert all(f"Round {a} of" in bytes(b[0].prompt).decode() for a, b in zip(rounds, groups, strict=True))


def test_the_next_state_follows_from_the_models_first_reply_and_not_from_a_better_one():
    def next_prompt(*replies):
        player = DecisionPlayer(registry.find("logistics")("order_tracking"), Bytes(), "reference")
        group(player, *replies)
        return group(player, "{}", "{}")[0].prompt

    right = json.dumps({"tool": "get_tracking", "parameters": {"order_id": "ORD-88421"}})
    assert next_prompt("Hello.", right) == next_prompt("Hello.", "Hello.") != next_prompt(right, "Hello.")


@pytest.mark.parametrize(("horizon", "stall"), [(None, "zzz"), (6, "zzz"), (None, '{"action_type": "request_info"}')])
def test_leaving_the_work_to_the_guide_pays_less_than_any_constant_answer(horizon, stall):
    player = DecisionPlayer(registry.find("triage")("urgency_classification"), Bytes(), "baseline", horizon)
    answers = [json.dumps({"action_type": "classify", "urgency": each}) for each in URGENCIES]
    groups = [group(player, *answers, stall, seed=seed) for seed in range(30)]
    *answered, stalled = (sum(each.reward for each in column) for column in zip(*groups, strict=True))
    assert stalled < min(answered)


@pytest.mark.parametrize("name", registry.names())
def test_every_environment_can_be_played_with_every_policy(name):
    env = registry.find(name)()
    for guide in env.policies:
        assert all(each.unparsed for each in group(DecisionPlayer(env, Bytes(), guide, 2), "Hello.", "Hi."))


def test_a_score_is_that_of_the_model_in_every_seat():
    env = supply("joint", {"max_steps": 3})
    episode = Episode.start(env, "validation", 4)
    while not episode.progress.done:
        episode = episode.step({})[0]
    asked = []

    def sample(prompts):
        asked.extend(prompts)
        return [Reply(list(b"{}"))] * len(prompts)

    scores = DecisionPlayer(env, Bytes(), "reference").scores("validation", [4], sample)
    assert (scores, len(asked)) == ([episode.progress.grade["score"]], 3 * 4)


@pytest.mark.parametrize(("guide", "settings"), [("noop", {}), ("reference", {"max_steps": 1})])
def test_a_fork_that_ends_earns_its_settlement_with_or_without_a_last_step(guide, settings):
    class Quitting(SettlesItsCharges):
        policies = SettlesItsCharges.policies | {"noop": lambda observation, rng: None}

    player = DecisionPlayer(Quitting(config=settings), Bytes(), guide, 1)
    wrong, right = sorted(each.reward for each in group(player, *(json.dumps({"answer": each}) for each in WORDS)))
    assert right - wrong == 1  # the wrong answer's own step earns -2
