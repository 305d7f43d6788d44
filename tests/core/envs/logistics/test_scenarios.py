from collections import Counter
from functools import cache

import pytest

import opsgym
from opsgym.envs.logistics import Logistics
from opsgym.types import Progress, Scenario
from tests.core.envs.playing import mean_score, scores
from tests.support.api import act

SEEDS = range(200)


@cache
def states(task, split="test"):
    return [Logistics(task).generate(Scenario("logistics", task, split, seed)) for seed in SEEDS]


@pytest.mark.parametrize("task", Logistics.tasks)
def test_the_policies_rank_as_their_names_say(task):
    env = Logistics(task)
    assert (set(scores(env, "reference", 80)), set(scores(env, "noop", 10))) == ({1}, {0})
    assert 0 < mean_score(env, "random", 40) < 0.2 < 0.6 < mean_score(env, "baseline", 40) < 1


@pytest.mark.parametrize("task", Logistics.tasks)
def test_no_scenario_repeats_within_or_across_splits(task):
    everything = [each.order for split in ("train", "validation", "test") for each in states(task, split)]
    assert len(set(everything)) == 600


def test_each_task_needs_the_fix_that_it_names():
    fixes = {task: Counter(each.fix for each in states(task)) for task in Logistics.tasks}
    mixed = fixes.pop("order_exception")
    assert fixes == {
        "order_tracking": {None: 200},
        "shipment_rerouting": {"reroute": 200},
        "stockout_crisis": {"refund": 200},
    }
    assert len(mixed) == 3 and min(mixed.values()) > 50


def test_order_exception_has_its_near_misses():
    stocked = [
        (warehouse.working, warehouse.available_stock >= state.order.quantity)
        for state in states("order_exception")
        for warehouse in state.inventory.warehouses
        if state.fix == "refund" and warehouse.available_stock
    ]
    assert {(True, False), (False, True)} <= set(stocked)


def test_an_order_exception_opens_the_same_whatever_it_needs():
    env = Logistics("order_exception")
    first, *others = states("order_exception")[:30]
    for other in others:
        order = other.order.replace(order_id=first.order.order_id)
        swapped = first.replace(fix=other.fix, order=order, original=order, inventory=other.inventory)
        assert env.observe(swapped, Progress()) == env.observe(first, Progress())


@pytest.mark.parametrize(
    "guesses",
    [
        ["It is being prepared.", "It is in transit.", "It is out for delivery.", "It was delivered."],
        ["It has shipped.", "It is out for delivery.", "It was delivered."],
        ["It was being prepared. It was being shipped.", "It was out for delivery.", "It was delivered."],
    ],
)
def test_trying_one_status_after_another_wins_only_where_the_first_guess_is_right(guesses):
    env, won = opsgym.make("logistics", "order_tracking"), set()
    for seed in range(30):
        env.reset(seed=seed)
        order = env.state()["state"]["order"]
        env.step(act("get_tracking", order_id=order["order_id"]))
        any(env.step(act("update_crm", order_id=order["order_id"], message=each))[2] for each in guesses)
        if env.end()["success"]:
            won.add(order["status"])
    assert len(won) == 1
