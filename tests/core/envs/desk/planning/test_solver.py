import subprocess
import sys
from collections import Counter
from itertools import product
from random import Random

import highspy
import pytest

from opsgym.envs.desk.planning import generate_regions, greedy, optimum
from opsgym.envs.desk.planning.heuristics import improvements


def cost_by_the_rules(region, bookings):
    """The cost, or None if the bookings are impossible. It is written from the rules, and shares no code with them."""
    places, taken, goods, cost = Counter(bookings.values()), Counter(), set(), 0
    for order in region.orders.values():
        truck = region.trucks.get(bookings.get(order.order_id))
        if truck and (order.status != "open" or truck.withdrawn or order.zone not in truck.arrival_days):
            return None
        if order.status == "open":
            day = truck.arrival_days[order.zone] if truck else region.unbooked_day
            cost += max(0, day - order.due_day) * order.late_cost
            cost += order.handling.get(truck.warehouse_id, 0) if truck else 0
        for product_id, units in order.lines.items() if truck else ():
            taken[truck.warehouse_id, product_id] += units
            goods.add((truck.truck_id, region.products[product_id].goods))
    for truck_id in filter(None, places):
        truck = region.trucks[truck_id]
        mixed = {(truck_id, "food"), (truck_id, "chemical")} <= goods
        if mixed or places[truck_id] > truck.places:
            return None
        cost += truck.fee
    return None if any(units > region.stock[w][p] for (w, p), units in taken.items()) else cost


def brute_force(region):
    places = [
        [None, *(truck.truck_id for truck in region.trucks.values() if order.zone in truck.arrival_days)]
        for order in region.orders.values()
    ]
    costs = (cost_by_the_rules(region, dict(zip(region.orders, plan, strict=True))) for plan in product(*places))
    return min(cost for cost in costs if cost is not None)


def after_a_shift(region, rng):
    held, moved = rng.sample(list(region.orders.values()), 2)
    region = region.with_order(held.replace(status="held")).with_order(moved.replace(zone=rng.choice(region.zones)))
    region = region.with_truck(rng.choice(list(region.trucks.values())).replace(withdrawn=True))
    return region.with_stock("W1", rng.choice(list(region.products)), 0)


@pytest.mark.parametrize("seed", range(24))
def test_the_optimum_equals_brute_force(seed):
    rng = Random(seed)
    (region,) = generate_regions(rng, 1, 6)
    if seed % 2:
        region = after_a_shift(region, rng)
    best = optimum(region)
    assert best.cost() == cost_by_the_rules(region, best.bookings) == brute_force(region)


@pytest.mark.parametrize("seed", range(3))
def test_no_search_passes_the_optimum(seed):
    rng = Random(seed)
    (region,) = generate_regions(rng, 1, 16 if seed == 0 else 10)
    best, plan = optimum(region).cost(), greedy(region)
    for _ in range(600):
        changes = {order_id: rng.choice(list(region.trucks)) for order_id in rng.sample(list(region.orders), 3)}
        rival = region.with_bookings(changes | {k: v for k, v in plan.bookings.items() if k not in changes})
        assert best <= rival.cost() == cost_by_the_rules(region, rival.bookings)
        plan = min(rival, plan, key=lambda each: each.cost())
    for _, improved in improvements(region):
        assert best <= improved.cost() == cost_by_the_rules(region, improved.bookings)


def test_the_optimum_keeps_food_and_chemicals_apart_though_one_truck_has_room(region):
    assert optimum(region).bookings == {"O1": "T1", "O2": "T2", "O3": "T1"}
    assert (region.cost(), optimum(region).cost()) == (245, 26)


def test_handling_is_charged_at_the_trucks_warehouse_and_can_make_booking_not_worth_it(region):
    def with_handling(dollars):
        return region.with_order(region.orders["O3"].replace(handling={"W1": dollars, "W2": 0}))

    assert optimum(with_handling(4)).cost() == 26 + 4
    assert "O3" not in optimum(with_handling(36)).bookings  # leaving it unbooked costs $35


def test_a_region_with_nothing_to_book_has_an_empty_optimum(region):
    assert optimum(region.replace(trucks={})).bookings == {}


def test_a_region_is_solved_once_whatever_is_booked(region, monkeypatch):
    best = optimum(region)
    monkeypatch.delattr(highspy, "Highs")
    assert optimum(region.with_bookings({"O2": "T3"})) == best


def test_an_unproved_value_is_an_error(monkeypatch):
    class Hurried(highspy.Highs):
        def run(self):
            self.setOptionValue("time_limit", 0.0)
            return super().run()

    monkeypatch.setattr(highspy, "Highs", Hurried)
    with pytest.raises(RuntimeError, match="kTimeLimit"):
        optimum(generate_regions(Random("hurried"), 1, 20)[0])


def test_importing_the_planning_loads_no_solver():
    code = "import sys, opsgym.envs.desk.planning.actions, opsgym.envs.desk.planning.policies; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "opsgym.envs.desk.planning.solver" in modules
    assert "highspy" not in modules
