"""Schedules a whole episode for the planner, with every order known, by fitting in one order at a time."""

from collections import Counter
from collections.abc import Iterable
from random import Random
from typing import NamedTuple

from opsgym.envs.supply.heuristics import MOST_VALUABLE_FIRST
from opsgym.envs.supply.models import Costs, World
from opsgym_services.inventory.network.records import CATALOGUE, CENTER, FRESH_ROUNDS, CustomerOrder


class Source(NamedTuple):
    """One way to supply a unit: from `site`'s stock, after a shipment and a purchase in these rounds if not 0."""

    cost: float
    site: str
    shipped: int = 0
    bought: int = 0


class Schedule:
    """Deliveries, purchases, shipments and transfers for all rounds. No order waits more than `patience` rounds."""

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
