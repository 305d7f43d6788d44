"""The reference policy. It simulates several strategies that know the future orders, and keeps the best."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from opsgym import Json
from opsgym.envs.supply import heuristics, rounds, views
from opsgym.envs.supply.models import JointMove, Losses, Role, State, SupplyConfig, World, without_empty
from opsgym.envs.supply.rewards import total
from opsgym.envs.supply.scenarios import initial_state
from opsgym.envs.supply.schedule import Schedule, best_schedules, by_sku
from opsgym_services.inventory.network.records import CENTER

Strategy = Callable[[State], Json]


def candidates(start: State) -> Iterator[Strategy]:
    """The strategies to simulate. The baseline is one of them, so the planner is never worse than it."""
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
        for horizon in (1, 2, 3, 4, 6):
            yield partial(_warehouses_with_foresight, horizon)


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
    matches, _ = heuristics.match_signals(views.center_view(state)["signals"], state.network.limits.transfer_cap)
    return {"central_action": _depot_on_schedule(schedule, state.network.round, matches)}


def _center_with_foresight(state: State) -> Json:
    coming: dict[int, Counter[tuple[str, str]]] = {}

    def demand(name: str, sku: str, horizon: int) -> float:
        if horizon not in coming:
            coming[horizon] = _coming(state, horizon)
        return coming[horizon][name, sku]

    return {"central_action": heuristics.center_action(views.center_view(state), demand)}


def _warehouses_with_foresight(horizon: int, state: State) -> Json:
    coming = _coming(state, horizon)
    return {
        "warehouse_actions": {
            name: heuristics.warehouse_action(view, {sku: coming[name, sku] for sku in view["stock"]})
            for name, view in views.warehouse_views(state).items()
        }
    }


def _coming(state: State, horizon: int) -> Counter[tuple[str, str]]:
    units: Counter[tuple[str, str]] = Counter()
    for order in state.world.orders:
        if 0 < order.placed - state.network.round <= horizon:
            units[order.warehouse, order.sku] += order.units
    return units


class PlannedEpisode(NamedTuple):
    reward: float
    actions: tuple[str, ...]  # JSON text, which is small to cache and which callers cannot modify
    losses: tuple[Losses, ...]  # at the start, and after each round


def rollout(state: State, strategy: Strategy) -> tuple[float, list[Json], list[Losses]]:
    """Plays the strategy to the end. Returns the role's reward, the actions, and the losses after each round."""
    actions, losses = [], [state.losses]
    while not state.over:
        actions.append(strategy(state))
        state = rounds.play(state, JointMove.model_validate(actions[-1]))
        losses.append(state.losses)
    return total(state.role, state.totals), actions, losses


@lru_cache(maxsize=768)
def plan(world: World, config: SupplyConfig, role: Role) -> PlannedEpisode:
    start = initial_state(world, config, role)
    reward, actions, losses = max((rollout(start, each) for each in candidates(start)), key=lambda played: played[0])
    return PlannedEpisode(reward, tuple(map(json.dumps, actions)), tuple(losses))
