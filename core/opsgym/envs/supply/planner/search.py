"""Looks for the sequence in which orders are best fitted into a schedule."""

from random import Random

from opsgym.envs.supply.config import Costs
from opsgym.envs.supply.heuristics.center import DEAREST_FIRST
from opsgym.envs.supply.models import World
from opsgym.envs.supply.planner.schedule import Schedule
from opsgym_services.inventory.network.records import CustomerOrder

_BUDGET = 10_000  # tries x orders x rounds, and not a time, so that every machine finds the same plan


def by_sku(world: World, skus: tuple[str, ...] = DEAREST_FIRST) -> list[CustomerOrder]:
    return sorted(world.orders, key=lambda order: (skus.index(order.sku), order.due, -order.units))


def best_schedules(world: World, costs: Costs) -> list[Schedule]:
    """The best of three plain sequences, and what it becomes as the orders that it leaves out jump the queue."""
    charger, insulin, milk, rice = DEAREST_FIRST
    sequences = [
        by_sku(world, each) for each in (DEAREST_FIRST, (charger, insulin, rice, milk), (milk, charger, insulin, rice))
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
