"""The tasks, and how a world is generated: its initial stock, a demand pattern and every order."""

from collections import Counter
from itertools import product
from random import Random
from typing import Literal, NamedTuple

from opsgym import Scenario, Task
from opsgym.envs.supply.models import Forecast, Role, State, SupplyConfig, World
from opsgym_services.inventory.network.records import CATALOGUE, CENTER, CustomerOrder, Limits, Lot, Network, Site

_WAREHOUSES = ("north", "east", "south", "west", "central")
DEMAND_PERCENT = {"fresh_milk": 34, "rice_bag_5kg": 30, "insulin_pack": 22, "usb_c_charger": 14}
MEAN_ORDER = 2.5
LEAST_SHORTAGE = 15
"""Orders exceed the warehouses' initial stock by at least this many units, so naive play always misses some."""

_STOCK_WEIGHTS = {"fresh_milk": 20, "rice_bag_5kg": 36, "insulin_pack": 27, "usb_c_charger": 17}  # milk spoils
_STOCKED_SHARE = 0.42
_DEPOT_ROUNDS = 1.5


class Size(NamedTuple):
    warehouses: int
    rounds: int
    orders: int
    limits: Limits

    @property
    def names(self) -> tuple[str, ...]:
        return _WAREHOUSES[: self.warehouses]


SIZES = {
    "easy": Size(3, 18, 50, Limits(1, 5, 5, 1, 6)),
    "medium": Size(4, 26, 70, Limits(1, 7, 7, 2, 9)),
    "hard": Size(5, 34, 94, Limits(2, 9, 9, 3, 12)),
    "v2_train_easy": Size(3, 12, 28, Limits(1, 4, 4, 1, 5)),
    "v2_train_medium": Size(4, 18, 44, Limits(1, 6, 6, 2, 8)),
    "v2_train_hard": Size(5, 24, 62, Limits(1, 7, 7, 2, 10)),
}
_DIFFICULTIES: dict[int, Literal["easy", "medium", "hard"]] = {3: "easy", 4: "medium", 5: "hard"}


def _task(name: str, size: Size) -> Task:
    purpose = ", shortened for training" if "train" in name else ""
    description = f"{size.warehouses} warehouses, {size.orders} orders and {size.rounds} rounds{purpose}."
    return Task(description, _DIFFICULTIES[size.warehouses], size.rounds)


TASKS = {name: _task(name, size) for name, size in SIZES.items()}


class Pattern(NamedTuple):
    factor: float
    skus: tuple[str, ...] = tuple(CATALOGUE)
    regional: bool = False
    longest_notice: int = 5
    stock: float = 1


PATTERNS = {
    "understock": Pattern(1.5, stock=0.75),
    "perishables": Pattern(3, ("fresh_milk",)),
    "regional_shift": Pattern(3, regional=True),
    "premium_burst": Pattern(3, ("insulin_pack", "usb_c_charger")),
    "festival": Pattern(2),
    "tight_deadlines": Pattern(1, longest_notice=2),
}


def initial_state(world: World, config: SupplyConfig, role: Role) -> State:
    return State(world=world, config=config, role=role, network=with_new_orders(world, world.opening))


def with_new_orders(world: World, network: Network) -> Network:
    return network.replace(
        orders=(*network.orders, *(order for order in world.orders if order.placed == network.round))
    )


def draw_world(scenario: Scenario) -> World:
    rng, size = scenario.rng(), SIZES[scenario.task]
    names = size.names
    forecast = _forecast(rng, size.rounds, names)
    stocked = round(size.orders * MEAN_ORDER * _STOCKED_SHARE * PATTERNS[forecast.pattern].stock)
    depot = round(size.limits.ship_cap * (size.limits.lead_time + _DEPOT_ROUNDS))
    network = Network(
        rounds=size.rounds,
        limits=size.limits,
        warehouses=tuple(Site(name, rng.randint(2, 3)) for name in names),
        lots=(*_lots(rng, (CENTER,), depot), *_lots(rng, names, stocked)),
    )
    world = World(opening=network, orders=(), forecast=forecast)
    while True:
        orders = draw_orders(rng, world, size.orders)
        if sum(order.units for order in orders) >= stocked + LEAST_SHORTAGE:
            return world.replace(orders=orders)


def draw_orders(
    rng: Random, world: World, count: int, known: tuple[CustomerOrder, ...] = (), since: int = 1
) -> tuple[CustomerOrder, ...]:
    """Returns `count` orders: the `known` ones, and then new ones placed from round `since` on."""
    names, forecast = [site.name for site in world.opening.warehouses], world.forecast
    slots = list(product(range(since, world.rounds + 1), names, CATALOGUE))

    def weight(placed: int, name: str, sku: str) -> int:
        surging = forecast.first <= placed <= forecast.last and name in forecast.warehouses and sku in forecast.skus
        return round(DEMAND_PERCENT[sku] * (forecast.factor if surging else 1))

    drawn = rng.choices(slots, [weight(*slot) for slot in slots], k=count - len(known))
    # Each warehouse numbers its own orders, so that an id reveals nothing about other warehouses.
    numbers, orders = Counter(order.warehouse for order in known), list(known)
    for placed, name, sku in sorted(drawn, key=lambda slot: slot[0]):
        numbers[name] += 1
        notice = rng.randint(1, forecast.longest_notice if forecast.first <= placed <= forecast.last else 5)
        due = min(placed + notice, world.rounds)
        orders.append(CustomerOrder(f"{name[0]}{numbers[name]}", name, sku, rng.randint(1, 4), placed, due))
    return tuple(orders)


def _forecast(rng: Random, rounds: int, names: tuple[str, ...]) -> Forecast:
    name = rng.choice(list(PATTERNS))
    pattern, length = PATTERNS[name], rounds // 3
    first = rng.randint(4, rounds - length)
    return Forecast(
        pattern=name,
        first=first,
        last=first + length - 1,
        factor=pattern.factor,
        skus=pattern.skus,
        warehouses=(rng.choice(names),) if pattern.regional else names,
        longest_notice=pattern.longest_notice,
    )


def _lots(rng: Random, sites: tuple[str, ...], units: int) -> list[Lot]:
    """Spreads the units unevenly, so that the warehouses have something to trade."""
    shelves = list(product(sites, CATALOGUE))
    weights = [_STOCK_WEIGHTS[sku] * rng.randint(1, 4) for _, sku in shelves]
    counts = Counter(rng.choices(shelves, weights, k=units))
    return [Lot(site, sku, counts[site, sku]) for site, sku in shelves if counts[site, sku]]
