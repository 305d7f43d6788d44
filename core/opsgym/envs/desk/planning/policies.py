"""The planning moves of the built-in policies. Each returns None once it has nothing more to book."""

from collections.abc import Callable, Mapping, Sequence
from random import Random

from opsgym import Chance, Json
from opsgym.envs.desk.planning.heuristics import greedy
from opsgym.envs.desk.planning.solver import optimum
from opsgym_services.dispatch.records import Region

CHANCE = Chance(score=0.02, success_rate=0.0)
"""A blind player must guess an order's id and a truck's id together, each one of 900.

With 100 guesses a call, 40 calls book about two orders of a region of 48. That is worth less than this score.
"""


def reference_move(regions: Sequence[Region]) -> Json | None:
    """Takes off the orders that the optimum has elsewhere, and then books it. It waits for the solver."""
    for region in regions:
        best = optimum(region)
        if region.cost() > best.cost():
            if wrong := [each for each, truck_id in region.bookings.items() if best.bookings.get(each) != truck_id]:
                return _action("unbook_orders", region.region_id, order_ids=wrong)
            return booking(region.region_id, best.bookings)
    return None


def baseline_move(region_ids: Sequence[str], last_result: Json | None) -> Json | None:
    """Views each region in turn and books its greedy plan, given only the JSON answer to the last call."""
    return _view_then_book(region_ids, last_result, lambda region: greedy(region).bookings)


def random_move(region_ids: Sequence[str], last_result: Json | None, rng: Random) -> Json | None:
    """Views each region in turn and tries each order on a truck chosen at random."""
    return _view_then_book(
        region_ids, last_result, lambda region: {each: rng.choice(list(region.trucks)) for each in region.orders}
    )


def booking(region_id: str, bookings: Mapping[str, str]) -> Json:
    """The action that books each order on its truck."""
    loads = [
        {"truck_id": truck_id, "order_ids": [each for each in bookings if bookings[each] == truck_id]}
        for truck_id in sorted(set(bookings.values()))
    ]
    return _action("book_orders", region_id, loads=loads)


def _view_then_book(
    region_ids: Sequence[str], last_result: Json | None, plan: Callable[[Region], Mapping[str, str]]
) -> Json | None:
    last = last_result or {}
    if "region" in last:
        return booking(last["region_id"], plan(Region.model_validate(last["region"])))
    done = region_ids.index(last["region_id"]) + 1 if "loads" in last else 0
    return _action("view_region", region_ids[done]) if done < len(region_ids) else None


def _action(tool: str, region_id: str, **parameters: object) -> Json:
    return {"tool": tool, "parameters": {"region_id": region_id, **parameters}}
