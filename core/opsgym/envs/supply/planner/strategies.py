"""The ways of playing that the planner chooses among. The baseline is one, so the planner is never worse."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from opsgym.envs.supply import heuristics, views
from opsgym.envs.supply.heuristics import center, warehouse
from opsgym.envs.supply.models import State, without_empty
from opsgym.envs.supply.planner.schedule import Schedule
from opsgym.envs.supply.planner.search import best_schedules, by_sku
from opsgym.types import Json
from opsgym_services.inventory.network.records import CENTER

Strategy = Callable[[State], Json]


def candidates(start: State) -> Iterator[Strategy]:
    yield lambda state: heuristics.act(views.visible(state))
    world, costs = start.world, start.config.costs
    if start.role == "joint":
        for schedule in best_schedules(world, costs):
            yield partial(_all_on_schedule, schedule)
    elif start.role == "center":
        yield _center_with_foresight
        for patience in (0, 1, 2, 5):
            yield partial(_center_on_schedule, Schedule(world, costs, by_sku(world), patience))
    else:
        for rounds in (1, 2, 3, 4, 6):
            yield partial(_warehouses_with_foresight, rounds)


def _depot_on_schedule(schedule: Schedule, now: int, matches: list[Json]) -> Json:
    unused = schedule.spare[CENTER].items() if now == 1 else ()
    shipments = (+schedule.shipments[now]).items()
    return without_empty(
        central_procurements=[{"sku": sku, "units": units} for sku, units in (+schedule.purchases[now]).items()],
        central_liquidations=[{"sku": sku, "units": units} for sku, units in unused if units],
        central_replenishments=[{"to_warehouse": name, "sku": sku, "units": units} for (name, sku), units in shipments],
        offer_matches=matches,
    )


def _all_on_schedule(schedule: Schedule, state: State) -> Json:
    now, matches = state.network.round, []
    warehouses: dict[str, Json] = {}

    def add(name: str, field: str, **entry: object) -> None:
        warehouses.setdefault(name, {}).setdefault(field, []).append(entry)

    for order in state.network.orders:
        if (day := schedule.deliveries.get(order.id)) in (now, None):
            add(order.warehouse, "order_decisions", order_id=order.id, decision="accept" if day else "reject")
    for (seller, buyer, sku), units in (+schedule.transfers[now]).items():
        add(seller, "inventory_offers", sku=sku, units=units)
        # A shipment fills a request before any match does.
        add(buyer, "inventory_requests", sku=sku, units=units + schedule.shipments[now][buyer, sku])
        ids = {"offer_signal_id": f"{seller}:offer:{sku}", "request_signal_id": f"{buyer}:request:{sku}"}
        matches.append({**ids, "units": units})
    return {"central_action": _depot_on_schedule(schedule, now, matches), "warehouse_actions": warehouses}


def _center_on_schedule(schedule: Schedule, state: State) -> Json:
    matches, _ = center.match(views.center_view(state)["signals"], state.network.limits.transfer_cap)
    return {"central_action": _depot_on_schedule(schedule, state.network.round, matches)}


def _center_with_foresight(state: State) -> Json:
    coming: dict[int, Counter[tuple[str, str]]] = {}

    def demand(name: str, sku: str, rounds: int) -> float:
        if rounds not in coming:
            coming[rounds] = _coming(state, rounds)
        return coming[rounds][name, sku]

    return {"central_action": center.act(views.center_view(state), demand)}


def _warehouses_with_foresight(rounds: int, state: State) -> Json:
    coming = _coming(state, rounds)
    return {
        "warehouse_actions": {
            name: warehouse.act(view, {sku: coming[name, sku] for sku in view["stock"]})
            for name, view in views.warehouse_views(state).items()
        }
    }


def _coming(state: State, rounds: int) -> Counter[tuple[str, str]]:
    units: Counter[tuple[str, str]] = Counter()
    for order in state.world.orders:
        if 0 < order.placed - state.network.round <= rounds:
            units[order.warehouse, order.sku] += order.units
    return units
