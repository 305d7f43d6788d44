"""An ended episode's return and causes, however many of its rounds were played."""

import math
from functools import cache
from itertools import combinations

import pytest
from pytest import approx

from opsgym.envs.supply import grading
from opsgym.envs.supply.causes import MESSAGES
from opsgym.envs.supply.rewards import total
from tests.core.envs.supply.worlds import MILK, RICE, ROLES, built, decide, finish, goods, move, start, steps
from tests.support.programs import ROOT

TASK = "v2_train_easy"
NO_SPAN = {"costs": {"shipment": 1000, "matched_transfer": 1000, "proposed_transfer": 1000, "rejected": 0.7}}


def endings(opening, policy):
    """The policy's episode, stopped before the first round, after every third and after the last."""
    played = [opening, *(each for each, _ in steps(opening, policy))]
    return [each if each.progress.done else each.end("ended_by_caller") for each in played[::3]]


@cache
def every_ending(role, default_config):
    opening = start(TASK, 0, role) if default_config else start(TASK, 1, role, **NO_SPAN)
    return [each for policy in opening.env.policies for each in endings(opening, policy)]


def causes(episode):
    return {each["code"]: each for each in episode.progress.grade["causes"]}


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("policy", ["noop", "baseline"])
def test_stopping_returns_what_idling_to_the_last_round_does(role, policy):
    opening = start(TASK, 0, role)
    for episode in (opening, list(steps(opening, policy))[5][0]):
        stopped, idled = episode.end("ended_by_caller").progress, finish(episode, "noop").progress
        assert (stopped.total_reward, stopped.grade["score"]) == (idled.total_reward, idled.grade["score"])


def test_stopping_at_once_returns_less_than_naive_play():
    opening = start(TASK, 0)
    assert opening.end("ended_by_caller").progress.total_reward < finish(opening, "naive").progress.total_reward < 0


@pytest.mark.parametrize("role", ROLES)
def test_an_episode_played_to_the_end_keeps_its_rounds_rewards(role):
    assert finish(start(TASK, 0, role), "baseline").progress.settlement == approx(0, abs=1e-5)


@pytest.mark.parametrize("role", ROLES)
def test_a_higher_score_has_a_higher_return_and_returns_differ_at_the_lowest_score(role):
    results = sorted((each.progress.grade["score"], each.progress.total_reward) for each in every_ending(role, True))
    assert all(low[1] < high[1] for low, high in combinations(results, 2) if low[0] < high[0])
    if role != "center":
        assert len({reward for score, reward in results if score == grading.score(-1)}) > 3


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("default_config", [True, False])
def test_causes_account_for_all_the_lost_score(role, default_config):
    for episode in every_ending(role, default_config):
        grade = episode.progress.grade
        assert math.fsum(each["lost"] for each in grade["causes"]) == approx(1 - grade["score"], abs=1e-9)
        for each in grade["causes"]:
            assert each["lost"] > 0 and each["message"] == MESSAGES[each["code"]]
            assert each["step"] is None or 1 <= each["step"] <= episode.progress.step_count
        if default_config:  # only the top of the scale is left unexplained
            assert causes(episode)["planner_not_beaten"]["lost"] <= 0.05 + 1e-5


@pytest.mark.parametrize("role", ROLES)
def test_two_plays_differ_in_reward_exactly_as_they_do_in_losses(role):
    opening = start(TASK, 0, role)
    states = [finish(opening, policy).state for policy in opening.env.policies]
    sums = [total(role, each.totals) + sum(loss.total for loss in each.losses.values()) for each in states]
    assert sums == approx([sums[0]] * len(sums), abs=1e-3)


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        ("noop", "orders_ignored"),
        ("naive", "orders_missed"),
        ("rejecting everything", "orders_rejected"),
        ("reference", "planner_not_beaten"),
    ],
)
def test_the_costliest_cause_is_the_policys_own_fault(policy, code):
    opening = start(TASK, 0)
    assert next(iter(causes(finish(opening, opening.env.shortcuts().get(policy, policy))))) == code


def test_the_planners_play_stopped_halfway_loses_only_its_unplayed_rounds():
    assert list(causes(endings(start(TASK, 0), "reference")[2])) == ["rounds_unplayed", "planner_not_beaten"]


def test_waste_and_penalties_are_named_with_their_rounds():
    episode = built([("north", RICE, 4)], [("n1", "north", RICE, 4, 1, 1)])
    buying = {"central_procurements": [goods(MILK, 1), goods(RICE, 2)]}
    for action in (move(buying, north={"order_decisions": decide("accept", "n1")}), None, move(west={})):
        episode, _ = episode.step(action)
    found = causes(finish(episode, "noop"))
    rounds = {code: found[code]["step"] for code in ("unparsed_turns", "invalid_entries", "spoilage", "leftover_stock")}
    assert rounds == {"unparsed_turns": 2, "invalid_entries": 3, "spoilage": 6, "leftover_stock": 9}
    assert found["unparsed_turns"]["lost"] == approx(4 * found["invalid_entries"]["lost"], abs=1e-5)
    assert "stock_trading" not in found  # all that was bought was wasted


def test_the_manual_lists_every_code():
    page = (ROOT / "docs/environments" / "supply.md").read_text("utf-8")
    assert [code for code in MESSAGES if f"`{code}`" not in page] == []
