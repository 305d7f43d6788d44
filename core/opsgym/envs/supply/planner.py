"""The reference policy. It simulates several strategies that know the future orders, and keeps the best."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from random import Random
from typing import NamedTuple

from opsgym import Json
from opsgym.envs.supply import heuristics, rounds, views
from opsgym.envs.supply.heuristics import MOST_VALUABLE_FIRST
from opsgym.envs.supply.models import Costs, JointMove, Losses, Role, State, SupplyConfig, World, without_empty
from opsgym.envs.supply.rewards import total
from opsgym.envs.supply.scenarios import initial_state
from opsgym_services.inventory.network.records import CATALOGUE, CENTER, FRESH_ROUNDS, CustomerOrder


class Source(NamedTuple):
    """One way to supply a unit: from `site`'s stock, after a shipment and a purchase in these rounds if not 0."""

    cost: float
    site: str
    shipped: int = 0
    bought: int = 0


class Schedule:
    """Deliveries, purchases, shipments and transfers for all rounds, made by fitting in one order at a time.

    No order waits more than `patience` rounds.
    """

    def __init__(self, world: World, costs: Costs, orders: Iterable[CustomerOrder], patience: int = 5) -> None:
        self._limits, self._costs, self._patience = world.opening.limits, costs, patience
        self._drivers = dict(world.opening.warehouses)
        self.spare = world.opening.stock()
        self.deliveries: dict[str, int] = {}
        # These lists are indexed by round.
        self.purchases: list[Counter[str]] = [Counter() for _ in range(world.rounds + 1)]
        self.shipments: list[Counter[tuple[str, str]]] = [Counter() for _ in range(world.rounds + 1)]
        self.transfers: list[Counter[tuple[str, str, str]]] = [Counter() for _ in range(world.rounds + 1)]
        self._may_ship = [self._limits.ship_cap] * (world.rounds + 1)
        self._may_buy = [self._limits.buy_cap] * (world.rounds + 1)
        self._trips: Counter[tuple[str, int]] = Counter()
        self.gain = 0.0  # the approximate gain over rejecting every order
        for order in orders:
            self._fit(order)

    def _fit(self, order: CustomerOrder) -> None:
        """Books the cheapest round in which the whole order can go out, unless rejecting it costs less."""
        product = CATALOGUE[order.sku]
        worth = order.units * (product.value * (1 + self._costs.rejected) - self._costs.delivery)
        best, cheapest = 0, worth
        for day in range(order.placed, min(order.due, order.placed + self._patience) + 1):
            if self._trips[order.warehouse, day] < self._drivers[order.warehouse]:
                sources = self._reserve(order, day)
                cost = 0.0
                for source in sources:
                    cost += source.cost
                    self._book(order, day, source, -1)
                if len(sources) == order.units and cost < cheapest:
                    best, cheapest = day, cost
        if best:
            self._reserve(order, best)
            self._trips[order.warehouse, best] += 1
            self.deliveries[order.id] = best
            self.gain += worth - cheapest

    def _reserve(self, order: CustomerOrder, day: int) -> list[Source]:
        sources: list[Source] = []
        while len(sources) < order.units and (source := self._from_shelf(order, day) or self._from_depot(order, day)):
            self._book(order, day, source, 1)
            sources.append(source)
        return sources

    def _from_shelf(self, order: CustomerOrder, day: int) -> Source | None:
        if day > 1 + _shelf_life(order.sku):
            return None
        sites = [name for name in self._drivers if self.spare[name][order.sku] and self._can_transfer(name, order, day)]
        if not sites:
            return None
        site = max(sites, key=lambda name: (name == order.warehouse, self.spare[name][order.sku]))
        return Source(self._costs.warehouse_holding * (day - order.placed) + self._freight(site, order), site)

    def _from_depot(self, order: CustomerOrder, day: int) -> Source | None:
        """Uses the latest truck that has room, and the latest purchase that arrives in time for it."""
        costs, limits, life = self._costs, self._limits, _shelf_life(order.sku)
        best = None
        # The oldest stock is delivered first, so milk shipped early could be used in place of fresher milk.
        earliest = max(1, day - 1) if CATALOGUE[order.sku].spoils else 1
        for shipped in range(day - 1, earliest - 1, -1):
            if not self._may_ship[shipped]:
                continue
            cost = costs.shipment + costs.warehouse_holding * (day - shipped)
            if best and cost + CATALOGUE[order.sku].cost * bool(best.bought) >= best.cost:
                break
            stops = list(dict.fromkeys(site for (site, _), units in self.shipments[shipped].items() if units))
            stops = [order.warehouse] if len(stops) < limits.trucks or order.warehouse in stops else stops
            site = next((stop for stop in stops if self._can_transfer(stop, order, day)), None)
            bought = 0
            if not self.spare[CENTER][order.sku] or day > 1 + life:
                days = range(shipped - limits.lead_time, max(0, day - life - limits.lead_time - 1), -1)
                bought = next((each for each in days if self._may_buy[each]), 0)
                if not bought:
                    break
                cost += CATALOGUE[order.sku].cost
            if site and (best is None or cost + self._freight(site, order) < best.cost):
                best = Source(cost + self._freight(site, order), site, shipped, bought)
        return best

    def _can_transfer(self, site: str, order: CustomerOrder, day: int) -> bool:
        """A signal can be matched once, so in each round a seller of a SKU has one buyer, and a buyer one seller."""
        if site == order.warehouse:
            return True
        moves = self.transfers[day]
        return moves.total() < self._limits.transfer_cap and not any(
            units and sku == order.sku and (seller == site) != (buyer == order.warehouse)
            for (seller, buyer, sku), units in moves.items()
        )

    def _freight(self, site: str, order: CustomerOrder) -> float:
        return 0 if site == order.warehouse else self._costs.matched_transfer

    def _book(self, order: CustomerOrder, day: int, source: Source, units: int) -> None:
        if source.site != order.warehouse:
            self.transfers[day][source.site, order.warehouse, order.sku] += units
        if source.shipped:
            self.shipments[source.shipped][source.site, order.sku] += units
            self._may_ship[source.shipped] -= units
        if source.bought:
            self._may_buy[source.bought] -= units
            self.purchases[source.bought][order.sku] += units
        else:
            self.spare[CENTER if source.shipped else source.site][order.sku] -= units


def _shelf_life(sku: str) -> int:
    """The number of rounds for which a unit is sure not to spoil after it reaches the network."""
    return FRESH_ROUNDS if CATALOGUE[sku].spoils else 10**6


_BUDGET = 10_000  # tries x orders x rounds. A time limit would give different plans on different machines.


def by_sku(world: World, skus: tuple[str, ...] = MOST_VALUABLE_FIRST) -> list[CustomerOrder]:
    return sorted(world.orders, key=lambda order: (skus.index(order.sku), order.due, -order.units))


def best_schedules(world: World, costs: Costs) -> list[Schedule]:
    """The best schedule from three simple sequences, and a better one found by moving unserved orders earlier."""
    charger, insulin, milk, rice = MOST_VALUABLE_FIRST
    sequences = [
        by_sku(world, each)
        for each in (MOST_VALUABLE_FIRST, (charger, insulin, rice, milk), (milk, charger, insulin, rice))
    ]
    first, sequence = max(((Schedule(world, costs, each), each) for each in sequences), key=lambda pair: pair[0].gain)
    best, rng = first, Random(0)
    for _ in range(_BUDGET // (len(sequence) * world.rounds or 1)):
        unserved = [place for place, order in enumerate(sequence) if place and order.id not in best.deliveries]
        if not unserved:
            break
        place, changed = rng.choice(unserved), list(sequence)
        changed.insert(rng.randrange(place), changed.pop(place))
        if (schedule := Schedule(world, costs, changed)).gain >= best.gain:
            best, sequence = schedule, changed
    return [first] if best is first else [first, best]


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
