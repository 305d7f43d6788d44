from itertools import pairwise
from random import Random

import pytest

from opsgym.envs.desk.planning import Loss, generate_regions, grade_plan, greedy, optimum
from opsgym.envs.desk.planning.grading import PLAN_CAUSES, score


@pytest.mark.parametrize("seed", range(4))
def test_the_causes_sum_to_the_regret(seed):
    rng = Random(seed)
    regions = generate_regions(rng, 2, 8)
    for penalties in ([], [Loss("wrong_refund", 25, "Refunded twice.", step=3)]) * 3:
        plans = [each.with_bookings({o: rng.choice(list(each.trucks)) for o in each.orders}) for each in regions]
        grade = grade_plan(plans, penalties)
        parts = grade["breakdown"]
        assert parts["regret"] == parts["cost"] - parts["optimum"] > 0
        assert sum(parts[code] for code in (*PLAN_CAUSES, "penalties")) == parts["regret"]
        assert sum(cause["lost"] for cause in grade["causes"]) == pytest.approx(1 - grade["score"])
        assert all(cause["lost"] > 0 for cause in grade["causes"])


@pytest.mark.parametrize(
    ("bookings", "code", "dollars"),
    [
        ({"O1": "T1", "O2": "T2"}, "order_left_unbooked", 35),
        ({"O1": "T1", "O2": "T3", "O3": "T1"}, "wrong_truck", 93),
        ({"O1": "T2", "O2": "T1", "O3": "T1"}, "missed_swap", 10),
    ],
)
def test_a_cause_names_the_change_that_would_have_saved_the_money(region, bookings, code, dollars):
    grade = grade_plan([region.with_bookings(bookings)])
    assert [cause["code"] for cause in grade["causes"]] == [code]
    assert grade["breakdown"][code] == grade["breakdown"]["regret"] == dollars


def test_a_truck_that_costs_more_than_it_saves_is_a_cause(region):
    only_dear = region.replace(trucks={"T3": region.trucks["T3"]})
    grade = grade_plan([only_dear.with_bookings({"O2": "T3"})])
    assert (grade["score"], grade["breakdown"]["truck_not_worth_fee"]) == (0, 40)


def test_the_optimum_scores_1_greedy_three_tenths_and_booking_nothing_0():
    regions = generate_regions(Random(0), 3, 10)
    best, plain, idle = (grade_plan(list(map(plan, regions))) for plan in (optimum, greedy, lambda each: each))
    assert (best["score"], best["success"], best["causes"]) == (1, True, [])
    assert (plain["score"], plain["success"]) == (pytest.approx(0.3), False)
    assert (idle["score"], idle["success"]) == (0, False)


@pytest.mark.parametrize("greedy_regret", [10, 100, 1000])
def test_the_score_falls_with_every_dollar_and_most_near_the_optimum(greedy_regret):
    drops = [a - b for a, b in pairwise(score(regret, greedy_regret, 1000) for regret in range(1001))]
    assert min(drops) > 0
    assert drops[0] == max(drops)


@pytest.mark.parametrize(("extra_fee", "success"), [(1, True), (2, False)])
def test_success_is_within_one_percent(region, extra_fee, success):
    second = region.trucks["T2"].replace(fee=81)
    twin = second.replace(truck_id="T4", fee=81 + extra_fee)
    urgent = region.orders["O2"].replace(due_day=2, late_cost=100)
    region = region.with_truck(second).with_truck(twin).with_order(urgent)
    region = region.with_truck(region.trucks["T1"].replace(fee=19))
    grade = grade_plan([region.with_bookings({"O1": "T1", "O2": "T4", "O3": "T1"})])
    assert (grade["breakdown"]["optimum"], grade["breakdown"]["regret"], grade["success"]) == (100, extra_fee, success)


def test_a_penalty_forfeits_success_and_doing_nothing_still_scores_0(region):
    penalty = Loss("open_ticket", 30, "The ticket is still open.")
    assert not grade_plan([optimum(region)], [Loss("forbidden_write", 0, "It was not allowed.")])["success"]
    assert grade_plan([region], [penalty], idle_penalties=30)["score"] == 0
    assert grade_plan([region], [], idle_penalties=30)["score"] > 0
