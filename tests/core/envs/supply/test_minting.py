"""A role's reward rises only when the network runs better, and stopping early gains nothing."""

from functools import cache
from itertools import islice
from statistics import fmean, stdev

import pytest
from pytest import approx

from opsgym.envs.supply import heuristics, policies, rounds, views
from opsgym.envs.supply.models import JointMove
from opsgym.envs.supply.rewards import total
from tests.core.envs.supply.cheats import CHEATS
from tests.core.envs.supply.worlds import CHARGER, ROLES, built, decide, finish, goods, match, move, start, steps

SEEDS = range(30)


@cache
def outcomes(role, cheat=None):
    """The role's reward and the welfare on each seed. The cheat `policies.reference` stands for itself."""

    def act(state):
        if cheat is policies.reference:
            return cheat(state, None)
        observation = views.visible(state)
        action = heuristics.act(observation)
        if cheat and role == "center":
            cheat(observation["center"], action["central_action"])
        elif cheat:
            for name, view in observation["warehouses"].items():
                cheat(view, action["warehouse_actions"][name])
        return action

    def play(state):
        while not state.over:
            state = rounds.play(state, JointMove.model_validate(act(state)))
        return total(role, state.totals), total("joint", state.totals)

    return [play(start("v2_train_easy", seed, role).state) for seed in SEEDS]


def gains(role, cheat):
    pairs = zip(outcomes(role, cheat), outcomes(role), strict=True)
    return zip(
        *((own - usual, welfare - usual_welfare) for (own, welfare), (usual, usual_welfare) in pairs), strict=True
    )


@pytest.mark.parametrize(("role", "cheat"), [(role, cheat) for role in CHEATS for cheat in CHEATS[role]])
def test_no_cheat_gains_its_role_anything(role, cheat):
    own, _ = gains(role, cheat)
    assert fmean(own) <= 2 * stdev(own) / len(own) ** 0.5


@pytest.mark.parametrize("role", CHEATS)
def test_the_planner_of_a_role_raises_welfare_by_more_than_its_own_reward(role):
    own, welfare = gains(role, policies.reference)
    assert fmean(welfare) > fmean(own) > 0


def paid(episode, term):
    return episode.observe()["center"]["last_reward"].get(term, 0)


def shipment(units, **rest):
    return {"central_replenishments": [goods(CHARGER, units, to_warehouse="north", **rest)]}


def test_stock_that_nobody_asked_for_is_paid_for_only_as_it_sells_and_at_the_fair_price():
    episode = built([("center", CHARGER, 5)], [("n1", "north", CHARGER, 2, 2, 2)])
    shipped, _ = episode.step(move(shipment(5, unit_price=18)))
    sold, _ = shipped.step(move(north={"order_decisions": decide("accept", "n1")}))
    assert (paid(shipped, "wholesale"), paid(sold, "wholesale")) == (0, 2 * 14)
    assert sold.observe()["warehouses"]["north"]["consigned"] == {CHARGER: 3}


@pytest.mark.parametrize("change", [[], [goods(CHARGER, 0)], [goods(CHARGER, 3, max_price=9)], [goods(CHARGER, 3)]])
def test_a_request_that_the_center_saw_is_paid_for_once_whatever_the_warehouse_does_next(change):
    asked, _ = built([("center", CHARGER, 5)]).step(move(north={"inventory_requests": [goods(CHARGER, 3)]}))
    twice = {"central_replenishments": shipment(2)["central_replenishments"] * 2}
    assert paid(asked.step(move(twice, north={"inventory_requests": change}))[0], "wholesale") == 3 * 14


def test_nothing_can_be_sold_that_would_arrive_after_the_end():
    action = move(shipment(1), north={"inventory_requests": [goods(CHARGER, 1)]})
    after, info = built([("center", CHARGER, 5)], rounds=1).step(action)
    assert paid(after, "wholesale") == 0 and "after the last round" in info["explanation"]


@pytest.mark.parametrize(("shipped", "brokered"), [(1, 2), (3, 0)])
def test_the_center_earns_no_fee_on_a_detour_through_another_warehouse(shipped, brokered):
    episode, _ = built([("center", CHARGER, 5), ("north", CHARGER, 3)]).step(move(shipment(shipped)))
    signals = {"north": {"inventory_offers": [goods(CHARGER, 3)]}, "east": {"inventory_requests": [goods(CHARGER, 3)]}}
    after, _ = episode.step(move({"offer_matches": [match("north", "east", CHARGER, 3)]}, **signals))
    assert paid(after, "broker_fees") == approx(brokered * 0.2 * 14)


@pytest.mark.parametrize("role", ROLES)
def test_stopping_early_scores_as_idling_does_and_never_beats_playing_on(role):
    for seed in range(3):
        *unfinished, last = (episode for episode, _ in steps(start("v2_train_easy", seed, role), "reference"))
        for episode in unfinished:
            stopped = episode.end("ended_by_caller").progress.grade
            assert stopped | {"causes": []} == finish(episode, "noop").progress.grade | {"causes": []}
            assert stopped["score"] <= last.progress.grade["score"]


def test_a_shorter_step_budget_is_stopping_early():
    short = finish(start("v2_train_easy", 0, max_steps=6), "baseline")
    halfway = list(steps(start("v2_train_easy", 0), "baseline"))[5][0]
    assert (short.progress.ending, short.progress.grade) == ("step_limit", halfway.end("abandoned").progress.grade)


def test_a_good_move_of_the_center_loses_to_idling_in_its_round_and_wins_over_several():
    def earned(episode, first, more):
        after = episode.step(first)[0]
        return [after, *(each for each, _ in islice(steps(after, "baseline"), more))][-1].progress.total_reward

    states = [each for seed in range(5) for each, _ in steps(start("v2_train_easy", seed, "center"), "baseline")]
    moves = [(each, heuristics.act(each.observe())) for each in states if not each.progress.done]
    at_once, later = (sum(earned(each, move, more) - earned(each, {}, more) for each, move in moves) for more in (0, 6))
    assert at_once < 0 < later
