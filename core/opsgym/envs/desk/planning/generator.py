"""Draws regions at random. No solution is planted, since exact fits would let a player check a plan against it.

The difficulty comes from coupling. Every warehouse holds a few units of every product and every truck serves most
zones, so few choices are forced, while dozens of shelves and trucks run out together. All these limits are small whole
numbers, which keeps a solver quick. With limits on weight as well, it was too slow at this size. Handling charges
differ for each order and warehouse. Without them many plans tie for the optimum, and a frontier model often found one.
"""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from random import Random
from typing import TypeVar

from pydantic import Field

from opsgym import Config
from opsgym.envs.shared.data_files import load
from opsgym_services.dispatch.records import Goods, Product, Region, Shipment, Truck

T = TypeVar("T")

DATA = load("desk", "planning.toml")
UNBOOKED_DAY = 8
ZONES = ("A", "B", "C", "D")

# benchmarks/desk_solver.py shows what a change to any of these does to the solve time and to the difficulty.
_ORDERS_PER_WAREHOUSE = 10
_ORDERS_PER_PRODUCT = 5
_TRUCKS_PER_WAREHOUSE = 2
_STOCK = 1.2  # times the units ordered
_PLACES = 1.15  # times the orders
_FEE = (1.0, 2.5)  # dollars for each place
_LATE_COST = (3, 20)  # dollars for each day
_HANDLING = 9  # the most that a warehouse charges for an order, in dollars
_DUE_DAY = (1, 2)
_ARRIVAL_DAYS = (1, 2, 3, 4)
# The units of each line of an order. Most orders have a line of two, which a ticket may ask to reduce.
_UNITS = ((2, 1), (1, 1), (2, 1, 1), (2, 1), (1, 1, 1), (2,))
_MAX_UNITS = max(map(max, _UNITS))


class PlanningConfig(Config):
    regions: int = Field(2, ge=1, le=len(DATA["regions"]), description="How many regions there are to plan.")
    # The time to prove an optimum grows steeply with the orders, so a larger job takes more regions.
    orders: int = Field(48, ge=6, le=48, description="How many orders each region starts with.")


def generate_regions(rng: Random, regions: int, orders: int) -> tuple[Region, ...]:
    """The regions have the same products, and no id of an order, truck or warehouse is in two of them."""
    products = _products(rng, max(6, round(orders / _ORDERS_PER_PRODUCT)))
    warehouses = max(2, round(orders / _ORDERS_PER_WAREHOUSE))
    trucks = warehouses * _TRUCKS_PER_WAREHOUSE
    order_numbers = iter(rng.sample(range(100, 1000), regions * orders))
    truck_numbers = iter(rng.sample(range(100, 1000), regions * trucks))
    return tuple(
        _region(
            rng,
            region_id,
            products,
            order_ids=sorted(f"O{next(order_numbers)}" for _ in range(orders)),
            truck_ids=sorted(f"T{next(truck_numbers)}" for _ in range(trucks)),
            warehouse_ids=[f"W{index * warehouses + each + 1}" for each in range(warehouses)],
        )
        for index, region_id in enumerate(DATA["regions"][:regions])
    )


def new_order(rng: Random, region: Region, order_id: str) -> Shipment:
    """One more order like the region's own, which some truck could take."""
    for _ in range(1000):
        if region.trucks_for(order := _order(rng, region.products, order_id, list(region.stock), rng.choice(_UNITS))):
            return order
    raise ValueError(f"The trucks and stock of {region.region_id} leave no room for a new order.")


def all_shippable(region: Region) -> bool:
    """An order that no truck could take is a cost that no plan avoids, which would make every plan look closer."""
    return all(region.trucks_for(order) for order in region.open_orders())


def _products(rng: Random, count: int) -> dict[str, Product]:
    counts: dict[Goods, int] = {"food": 1, "chemical": 1, "general": count - 2}
    chosen = [(goods, name) for goods in counts for name in rng.sample(DATA["products"][goods], counts[goods])]
    return {
        f"P{number}": Product(product_id=f"P{number}", name=name, goods=goods)
        for number, (goods, name) in enumerate(chosen, 1)
    }


def _order(
    rng: Random, products: Mapping[str, Product], order_id: str, warehouse_ids: Sequence[str], units: Sequence[int]
) -> Shipment:
    units = units[: len(products) - 1]  # an order of every product would always mix food and chemicals
    while True:
        lines = dict(sorted(zip(rng.sample(list(products), len(units)), units, strict=True)))
        if not {"food", "chemical"} <= {products[each].goods for each in lines}:
            return Shipment(
                order_id=order_id,
                zone=rng.choice(ZONES),
                lines=lines,
                due_day=rng.randint(*_DUE_DAY),
                late_cost=rng.randint(*_LATE_COST),
                handling=_handling(rng, warehouse_ids),
            )


def _handling(rng: Random, warehouse_ids: Sequence[str]) -> dict[str, int]:
    """One warehouse is free, since a charge that no plan avoids would make every plan look closer to the optimum."""
    charges = [0, *(rng.randint(0, _HANDLING) for _ in warehouse_ids[1:])]
    return dict(zip(warehouse_ids, rng.sample(charges, len(charges)), strict=True))


def _region(
    rng: Random,
    region_id: str,
    products: dict[str, Product],
    order_ids: list[str],
    truck_ids: list[str],
    warehouse_ids: list[str],
) -> Region:
    """Any warehouse can fill any one order, so every order can be shipped alone."""
    units_of = zip(order_ids, _dealt(rng, _UNITS, len(order_ids)), strict=True)
    orders = {order_id: _order(rng, products, order_id, warehouse_ids, units) for order_id, units in units_of}
    stock: dict[str, dict[str, int]] = {warehouse_id: {} for warehouse_id in warehouse_ids}
    for product_id in products:
        demand = sum(order.lines.get(product_id, 0) for order in orders.values())
        for warehouse_id, units in zip(stock, _shares(rng, _STOCK * demand, len(stock), _MAX_UNITS), strict=True):
            stock[warehouse_id][product_id] = units
    return Region(
        region_id=region_id,
        zones=ZONES,
        products=products,
        stock=stock,
        trucks=_trucks(rng, truck_ids, warehouse_ids, len(orders)),
        orders=orders,
        unbooked_day=UNBOOKED_DAY,
    )


def _trucks(rng: Random, truck_ids: list[str], warehouse_ids: list[str], orders: int) -> dict[str, Truck]:
    """Each zone has quick trucks and slow ones, so any order could be on time, but not all of them at once."""
    skipped = _dealt(rng, ZONES, len(truck_ids))
    days = {zone: iter(_dealt(rng, _ARRIVAL_DAYS, len(truck_ids) - skipped.count(zone))) for zone in ZONES}
    places = _shares(rng, _PLACES * orders, len(truck_ids), least=2)
    return {
        truck_id: Truck(
            truck_id=truck_id,
            warehouse_id=warehouse_ids[index // _TRUCKS_PER_WAREHOUSE],
            places=places[index],
            fee=round(places[index] * rng.uniform(*_FEE)),
            arrival_days={zone: next(days[zone]) for zone in ZONES if zone != skipped[index]},
        )
        for index, truck_id in enumerate(truck_ids)
    }


def _dealt(rng: Random, values: Sequence[T], count: int) -> list[T]:
    """`count` of the values, taken in turn and then shuffled."""
    return rng.sample(list(islice(cycle(values), count)), count)


def _shares(rng: Random, total: float, count: int, least: int) -> list[int]:
    """Splits `total` unevenly. The weights are whole numbers, since Python versions sum floats differently."""
    weights = [rng.randint(65, 135) for _ in range(count)]
    return [max(least, round(total * weight / sum(weights))) for weight in weights]
