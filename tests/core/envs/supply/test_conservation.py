"""Seeded random play, checked against counts that the tests keep independently of the environment."""

from collections import Counter
from random import Random
from typing import get_args

import pytest
from pytest import approx

from opsgym.envs.supply import policies
from opsgym.envs.supply.rewards import PAYMENTS
from opsgym_services.inventory.network.records import CATALOGUE, Kind
from opsgym_services.inventory.network.tools import run_round
from tests.core.envs.supply.worlds import ROLES, start


def busy(observation, rng):
    """Most of the baseline's entries and random ones, shuffled, so that caps bind and signals clash."""

    def mixed(*parts):
        if all(isinstance(each, list) for each in parts):
            entries = [entry for each in parts for entry in each if rng.random() < 0.8]
            return rng.sample(entries, len(entries))
        return {key: mixed(*(each[key] for each in parts if key in each)) for part in parts for key in part}

    return mixed(*(each(observation, rng) for each in (policies.baseline, policies.random, policies.random)))


def rounds(task, seed, role):
    episode, rng = start(task, seed, role), Random(seed)
    while not episode.state.over:
        action, call = episode.prepare(busy(episode.observe(), rng))
        outcome = call.run()
        after, info, _ = episode.advance(action, outcome)
        yield episode.state, call, outcome, after.state, info
        episode = after


@pytest.fixture(scope="module", params=[(task, role) for task in ("v2_train_easy", "hard") for role in ROLES], ids=str)
def played(request):
    task, role = request.param
    return [list(rounds(task, seed, role)) for seed in range(3)]


def every(played):
    return (each for episode in played for each in episode)


def moved(outcome, *kinds):
    units = Counter()
    for each in outcome.movements:
        units[each.sku] += each.units * (each.kind in kinds)
    return units


def owned(network):
    units = Counter()
    for lot in network.lots:
        assert lot.units > 0
        units[lot.sku] += lot.units
    return units


def test_units_are_conserved(played):
    for before, _, outcome, after, _ in every(played):
        gone = moved(outcome, "delivered", "liquidated", "spoiled")
        assert owned(before.network) + moved(outcome, "bought") == owned(after.network) + gone


def test_every_order_is_settled_exactly_once(played):
    for episode in played:
        settled = sum((moved(each[2], "delivered", "rejected", "missed", "ignored") for each in episode), Counter())
        orders = episode[0][0].world.orders
        assert settled == Counter(order.sku for order in orders for _ in range(order.units))


def test_no_cap_is_exceeded_and_every_price_is_in_its_band(played):
    for before, _, outcome, _, _ in every(played):
        limits, movements = before.network.limits, outcome.movements
        assert moved(outcome, "bought").total() <= limits.buy_cap
        assert moved(outcome, "shipped").total() <= limits.ship_cap
        assert moved(outcome, "matched", "proposed").total() <= limits.transfer_cap
        assert len({each.site for each in movements if each.kind == "shipped"}) <= limits.trucks
        trips = Counter(each.site for each in movements if each.kind == "delivered")
        assert all(trips[name] <= drivers for name, drivers in before.network.warehouses)
        for each in (each for each in movements if each.kind in ("matched", "proposed", "invoiced")):
            assert CATALOGUE[each.sku].cost <= each.price <= CATALOGUE[each.sku].top_price
            assert each.site != each.seller


def test_a_shipped_unit_is_paid_for_at_most_once(played):
    for episode in played:
        shipped, invoiced = (
            sum((moved(each[2], kind) for each in episode), Counter()) for kind in ("shipped", "invoiced")
        )
        unpaid = Counter(lot.sku for lot in episode[-1][3].network.lots if lot.owed for _ in range(lot.units))
        assert all(shipped[sku] == invoiced[sku] + unpaid[sku] for sku in CATALOGUE if not CATALOGUE[sku].spoils)
        assert invoiced + unpaid <= shipped


def test_payments_cancel_and_role_rewards_add_up_to_welfare_but_for_fairness(played):
    for _, _, _, after, info in every(played):
        books = after.last_terms
        for payment in PAYMENTS:
            assert sum(terms.get(payment, 0) for terms in books.values()) == approx(0, abs=1e-5)
        assert books.get("network", {}).keys() <= {"fairness"}
        center = sum(books.get("center", {}).values())
        warehouses = sum(sum(books.get(name, {}).values()) for name, _ in after.network.warehouses)
        fairness = books.get("network", {}).get("fairness", 0)
        expected = {"joint": center + warehouses + fairness, "center": center, "warehouse": warehouses}
        assert sum(info["reward_breakdown"].values()) == approx(expected[after.role], abs=1e-4)


def test_a_round_gives_the_same_outcome_after_a_trip_through_json(played):
    for _, call, outcome, _, _ in played[0]:
        sent = run_round.input.model_validate_json(run_round.input(**call.input).model_dump_json())
        assert run_round.output.validate_json(run_round(**vars(sent)).run().model_dump_json()) == outcome


def test_the_random_play_reaches_every_kind_of_movement():
    kinds = {each.kind for seed in range(3) for step in rounds("hard", seed, "joint") for each in step[2].movements}
    assert kinds == set(get_args(Kind))
