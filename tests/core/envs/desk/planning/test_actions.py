from random import Random

import pytest
from jsonschema import validate

from opsgym.envs.desk.planning import actions, generate_regions, greedy, optimum, policies
from opsgym_services.tool import ToolError


def call(regions, name, **parameters):
    """Sends the call through JSON, as a deployed gateway does."""
    made = actions.service_call(regions, name, {"region_id": "north"} | parameters)
    sent = made.tool.input.model_validate_json(made.tool.input(**made.input).model_dump_json())
    result = made.tool.function(**vars(sent))
    return actions.apply(regions, name, type(result).model_validate_json(result.model_dump_json()))


def book(region, **loads):
    loads = [{"truck_id": truck_id, "order_ids": order_ids} for truck_id, order_ids in loads.items()]
    (after,), text, facts = call([region], "book_orders", loads=loads)
    assert all(each["reason"] in text for each in facts["refused"])
    return after, facts


def play(regions, policy):
    facts = None
    while move := policy(regions, facts):
        validate(move["parameters"], actions.TOOLS[move["tool"]]["parameters"])
        regions, _, facts = call(regions, move["tool"], **move["parameters"])
    return regions


def test_a_booking_answers_with_what_is_free_and_the_cost(region):
    after, facts = book(region, t1=[" o1", "O3"])
    assert after.bookings == {"O1": "T1", "O3": "T1"}
    assert facts["loads"][0] == {
        "truck_id": "T1",
        "order_ids": ["O1", "O3"],
        "free_places": 1,
        "goods": "food",
    }
    assert facts["free_stock"]["W1"] == {"P1": 1, "P2": 1, "P3": 0}
    assert (facts["unbooked"], facts["fees"], facts["cost"], facts["refused"]) == (["O2"], 9, 79, [])
    assert call([after], "get_stock")[2]["free"] == facts["free_stock"]


@pytest.mark.parametrize(
    ("loads", "order_id", "reason"),
    [
        ({"T2": ["O3"]}, "O3", "zone B"),
        ({"T2": ["O1", "O2"]}, "O2", "no free place"),
        ({"T3": ["O1"]}, "O1", "W2 has 1 free"),
        ({"T1": ["O1", "O2"]}, "O2", "chemicals"),
        ({"T1": ["O9"]}, "O9", "no such order"),
        ({"T9": ["O1"]}, "O1", "T9"),
    ],
)
def test_an_impossible_booking_is_refused_with_its_reason_and_the_rest_is_kept(region, loads, order_id, reason):
    after, facts = book(region, **loads)
    (refused,) = facts["refused"]
    assert refused["order_id"] == order_id
    assert reason in refused["reason"]
    assert set(after.bookings) == {each for order_ids in loads.values() for each in order_ids} - {order_id}


def test_an_order_named_twice_stays_on_the_first_truck(region):
    after, facts = book(region, T1=["O1"], T2=["O1"])
    assert (after.bookings, len(facts["refused"])) == ({"O1": "T1"}, 1)


def test_trucks_of_one_warehouse_share_its_stock(region):
    region = region.with_order(region.orders["O1"].replace(order_id="O4"))
    assert book(region, T1=["O1"], T2=["O4"])[0].bookings == {"O1": "T1"}


def test_one_call_swaps_orders_and_a_refused_order_goes_back(region):
    after, _ = book(optimum(region), T1=["O2"], T2=["O1", "O3"])
    assert after.bookings == {"O1": "T2", "O2": "T1", "O3": "T1"}


def test_unbooking_frees_the_truck_and_its_fee(region):
    _, _, facts = call([optimum(region)], "unbook_orders", order_ids=["O2", "O9"])
    assert (facts["unbooked"], facts["fees"], [each["order_id"] for each in facts["refused"]]) == (["O2"], 9, ["O9"])


def test_a_lower_count_unbooks_the_orders_that_it_cannot_fill(region):
    (after,), _, facts = call([optimum(region)], "correct_stock", warehouse_id="w1", product_id="p1", units=1)
    assert (after.stock["W1"]["P1"], set(after.bookings)) == (1, {"O2", "O3"})
    assert [each["order_id"] for each in facts["refused"]] == ["O1"]


def test_a_change_unbooks_only_what_it_makes_impossible(region):
    plan = region.with_bookings({"O1": "T1", "O3": "T1", "O2": "T2"})
    first, second = plan.orders["O1"], plan.orders["O2"]
    assert set(plan.with_order(first.replace(lines={"P3": 1})).bookings) == {"O2", "O3"}
    assert set(plan.with_order(first.replace(zone="B")).bookings) == {"O1", "O2", "O3"}
    assert set(plan.with_order(second.replace(zone="B")).bookings) == {"O1", "O3"}
    assert set(plan.with_truck(plan.trucks["T1"].replace(withdrawn=True)).bookings) == {"O2"}
    assert plan.with_order(second.replace(status="held")).cost() == 9


@pytest.mark.parametrize(
    ("name", "parameters", "named"),
    [
        ("view_region", {"region_id": "moon"}, "moon"),
        ("view_region", {"region": {}}, "region"),
        ("book_orders", {}, "loads"),
        ("book_orders", {"loads": [{"truck_id": "T1", "order_ids": "O1"}]}, "loads.0.order_ids"),
        ("unbook_orders", {"order_ids": ["O1"] * 101}, "101"),
        ("correct_stock", {"warehouse_id": "W9", "product_id": "P1", "units": 1}, "W9"),
        ("correct_stock", {"warehouse_id": "W1", "product_id": "P9", "units": 1}, "P9"),
        ("correct_stock", {"warehouse_id": "W1", "product_id": "P1", "units": -1}, "-1"),
        ("correct_stock", {"warehouse_id": "W1", "product_id": "P1", "units": True}, "units"),
    ],
)
def test_wrong_parameters_are_named(region, name, parameters, named):
    with pytest.raises(ToolError, match=named):
        call([region], name, **parameters)


def test_the_text_of_a_region_has_every_figure_that_a_plan_depends_on(region):
    lines = call([region], "view_region")[1].splitlines()
    assert "O1 | A | 2 P1 | food | 1 | 20 | 0 0" in lines
    assert "T1 | W1 | 3 | 9 | A: 1, B: 1" in lines
    assert "W2 | 1 | 1 | 2" in lines


@pytest.mark.parametrize("seed", range(3))
def test_the_baseline_books_greedy_and_the_reference_reaches_the_optimum_from_any_plan(seed):
    regions, rng = generate_regions(Random(seed), 2, 8), Random(seed)
    ids = [each.region_id for each in regions]
    plain = play(regions, lambda _, facts: policies.baseline_move(ids, facts))
    assert plain == tuple(map(greedy, regions))
    for start in (regions, plain, play(regions, lambda _, facts: policies.random_move(ids, facts, rng))):
        best = play(start, lambda now, _: policies.reference_move(now))
        assert [each.cost() for each in best] == [optimum(each).cost() for each in regions]
