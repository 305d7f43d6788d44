"""The cheapest possible bookings of a region, proved by HiGHS."""

from collections import defaultdict
from functools import lru_cache

from opsgym_services.dispatch.records import Region

_OPTIONS: dict[str, bool | int | float] = {
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.99,  # costs are whole dollars
    # The rest change only the speed. A region's search tree is small, so plain branching is quicker than these aids.
    "mip_allow_restart": False,
    "mip_allow_cut_separation_at_nodes": False,
    "mip_detect_symmetry": False,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_pscost_minreliable": 0,
}


def optimum(region: Region) -> Region:
    """The region with its cheapest bookings. Their cost is the same on every machine, but they may differ."""
    return region.replace(bookings=dict(_solve(region.replace(bookings={}).model_dump_json())))


@lru_cache(maxsize=1024)
def _solve(region_json: str) -> tuple[tuple[str, str], ...]:
    """There is no time limit, because a score against an unproved value would depend on the machine's speed."""
    from highspy import Highs, HighsModelStatus  # here, so that tasks with no plan never load the solver

    region = Region.model_validate_json(region_json)
    model = Highs()  # type: ignore[no-untyped-call]
    model.silent()
    for option, value in _OPTIONS.items():
        model.setOptionValue(option, value)

    # The objective is the cost less that of booking nothing. A booking that saves nothing is never needed.
    booked = {}
    for order in region.open_orders():
        for truck in region.trucks_for(order):
            if (saving := region.order_cost(order, None) - region.order_cost(order, truck.truck_id)) > 0:
                booked[order.order_id, truck.truck_id] = model.addBinary(obj=-saving)
    if not booked:
        return ()

    by_order, by_truck, by_stock = defaultdict(list), defaultdict(list), defaultdict(list)
    for (order_id, truck_id), choice in booked.items():
        order = region.orders[order_id]
        by_order[order_id].append(choice)
        by_truck[truck_id].append((order, choice))
        for product_id, units in order.lines.items():
            by_stock[region.trucks[truck_id].warehouse_id, product_id].append(units * choice)
    for choices in by_order.values():
        model.addConstr(model.qsum(choices) <= 1)
    for (warehouse_id, product_id), taken in by_stock.items():
        model.addConstr(model.qsum(taken) <= region.stock[warehouse_id][product_id])
    for truck_id, candidates in by_truck.items():
        truck = region.trucks[truck_id]
        used, for_food = model.addBinary(obj=truck.fee), model.addBinary()
        model.addConstr(model.qsum(choice for _, choice in candidates) <= truck.places * used)
        for order, choice in candidates:
            goods = region.goods(order)
            model.addConstr(choice <= (for_food if "food" in goods else used - for_food if goods else used))
        model.addConstr(for_food <= used)

    model.run()
    values = model.getSolution().col_value
    best = region.with_bookings(dict(pair for pair, choice in booked.items() if values[choice.index] > 0.5))
    # Costs are whole dollars, so a plan less than a dollar above the solver's lower bound is optimal.
    bound = region.cost() + model.getInfo().mip_dual_bound
    if model.getModelStatus() != HighsModelStatus.kOptimal or not best.cost() < bound + 0.999:
        raise RuntimeError(f"HiGHS did not prove an optimum for {region.region_id}: {model.getModelStatus().name}")
    return tuple(best.bookings.items())
