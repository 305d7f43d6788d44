from collections import Counter
from statistics import fmean

import pytest
from pytest import approx

from opsgym.envs.supply import Supply, grading, rounds, scenarios, views
from opsgym.envs.supply.models import JointMove
from opsgym.envs.supply.policies import baseline, idle_center
from opsgym.envs.supply.rewards import total
from opsgym.errors import InvalidInput
from opsgym.types import Scenario
from tests.core.envs.supply.worlds import ROLES, finish, start


def worlds(task, count=30):
    return [scenarios.draw_world(Scenario("supply", task, "test", seed)) for seed in range(count)]


@pytest.mark.parametrize("task", Supply.tasks)
def test_every_world_has_its_size_and_more_demand_than_its_warehouses_hold(task):
    size = scenarios.SIZES[task]
    for world in worlds(task):
        held = sum(lot.units for lot in world.opening.lots if lot.site != "center")
        assert sum(order.units for order in world.orders) >= held + scenarios.LEAST_SHORTAGE
        assert len({order.id for order in world.orders}) == size.orders
        assert all(
            1 <= each.units <= 4 and each.placed <= each.due <= min(each.placed + 5, size.rounds)
            for each in world.orders
        )


def test_a_forecast_tells_the_truth_about_every_pattern():
    inside, outside = Counter(), Counter()
    for world in worlds("hard", 300):
        forecast = world.forecast
        for order in (
            each for each in world.orders if each.sku in forecast.skus and each.warehouse in forecast.warehouses
        ):
            if forecast.first <= order.placed <= forecast.last:
                assert order.due - order.placed <= forecast.longest_notice
                inside[forecast.pattern] += 1 / 11
            else:
                outside[forecast.pattern] += 1 / 23
    factors = {name: pattern.factor for name, pattern in scenarios.PATTERNS.items()}
    assert {name: inside[name] / outside[name] for name in inside} == approx(factors, rel=0.12)


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("task", Supply.tasks)
def test_the_policies_rank_as_their_names_say(task, role):
    grades = {
        name: finish(start(task, 0, role), name).progress.grade for name in ("reference", "baseline", "naive", "noop")
    }
    scores = {name: grade["score"] for name, grade in grades.items()}
    assert 0.95 == scores["reference"] >= scores["baseline"] > scores["naive"] == 0.05 >= scores["noop"]
    assert grades["reference"]["success"] and not grades["naive"]["success"]
    assert {grade["breakdown"]["invalid_entries"] for grade in grades.values()} == {0}


@pytest.mark.parametrize("task", Supply.tasks)
def test_the_center_matters(task):
    def sell_off(observation, rng):
        sales = [{"sku": sku, "units": units} for sku, units in observation["center"]["stock"].items() if units]
        return idle_center(observation, rng) | {"central_action": {"central_liquidations": sales}}

    def score(policy, seed):
        """The joint score alone. A whole grade would also run the planner for each role, which is slow."""
        state = start(task, seed).state
        naive, planned = grading.anchors(state.world, state.config, "joint")
        while not state.over:
            state = rounds.play(state, JointMove.model_validate(policy(views.visible(state), None)))
        return grading.score((total("joint", state.totals) - naive) / (planned - naive))

    idle, sold, played = (fmean(score(each, seed) for seed in range(2)) for each in (idle_center, sell_off, baseline))
    assert max(idle, sold) <= played - 0.15


@pytest.mark.parametrize(
    ("progress", "score"), [(-9, 0.0001), (0, 0.05), (0.5, 0.5), (1, 0.95), (1.5, 0.97495), (2, 0.9999), (9, 0.9999)]
)
def test_the_score_follows_its_formula(progress, score):
    assert grading.score(progress) == approx(score)


def test_a_config_that_leaves_nothing_to_gain_gives_no_free_success():
    costs = {"rejected": 0, "missed": 0, "ignored": 0, "delivery": 1000, "shipment": 1000, "salvage": 0}
    config = {
        "costs": costs | {"depot_holding": 0, "leftover": 0, "spoilage": 0},
        "shares": {"service": 0, "broker_fee": 0},
    }
    grade = finish(start("v2_train_easy", 0, "center", **config), "noop").progress.grade
    assert (grade["score"], grade["success"]) == (0.05, False)


def test_a_config_may_not_make_missing_an_order_cheaper_than_rejecting_it():
    with pytest.raises(InvalidInput, match="rejected cannot exceed missed"):
        Supply(config={"costs": {"missed": 0.1}})
