"""Draws regions at random. No solution is planted, since exact fits would let a player check a plan against it.

The difficulty comes from coupling. Every warehouse holds every product and every truck serves most zones, so few
choices are forced, while weight, volume and stock are each only a little more than the orders need.
"""

from collections.abc import Mapping
from random import Random

from pydantic import Field

from opsgym import Config
from opsgym.envs.shared.data_files import load
from opsgym_services.dispatch.records import Goods, Product, Region, Shipment, Truck

DATA = load("desk", "planning.toml")
UNBOOKED_DAY = 8
ZONES = ("A", "B", "C", "D")

# benchmarks/desk_solver.py shows what a change to any of these does to the solve time and to the difficulty.
_PRODUCTS: dict[Goods, int] = {"food": 1, "chemical": 1, "general": 4}
_TRUCKS_PER_WAREHOUSE = 2
_STOCK = 1.1  # times the units ordered
_CAPACITY = 1.15  # times the orders' weight, and times their volume
_FEE = (0.2, 0.5)  # dollars for each kilogram or litre of a truck's limits, averaged
_LATE_COST = (1.5, 6.5)  # dollars for each unit and day
_MAX_UNITS = 3  # of one line
_MAX_SIZE = 40  # of one order, in kilograms and in litres


class PlanningConfig(Config):
    regions: int = Field(3, ge=1, le=len(DATA["regions"]), description="How many regions there are to plan.")
    # The time to prove an optimum grows steeply with the orders, so a larger job takes more regions.
    orders: int = Field(24, ge=6, le=24, description="How many orders each region starts with.")


def generate_regions(rng: Random, regions: int, orders: int) -> tuple[Region, ...]:
    """The regions have the same products, and no id of an order, truck or warehouse is in two of them."""
    products = _products(rng)
    order_numbers = iter(rng.sample(range(100, 1000), regions * orders))
    truck_numbers = iter(rng.sample(range(100, 1000), regions * 3 * _TRUCKS_PER_WAREHOUSE))
    warehouses = 3 if orders >= 16 else 2
    return tuple(
        _region(
            rng,
            region_id,
            products,
            order_ids=sorted(f"O{next(order_numbers)}" for _ in range(orders)),
            truck_ids=sorted(f"T{next(truck_numbers)}" for _ in range(warehouses * _TRUCKS_PER_WAREHOUSE)),
            warehouse_ids=[f"W{index * warehouses + each + 1}" for each in range(warehouses)],
        )
        for index, region_id in enumerate(DATA["regions"][:regions])
    )


def new_order(rng: Random, region: Region, order_id: str) -> Shipment:
    """One more order like the region's own, which some truck could take."""
    for _ in range(1000):
        if region.trucks_for(order := _order(rng, region.products, order_id, rng.choice(region.zones))):
            return order
    raise ValueError(f"The trucks and stock of {region.region_id} leave no room for a new order.")


def all_shippable(region: Region) -> bool:
    """An order that no truck could take is a cost that no plan avoids, which would make every plan look closer."""
    return all(region.trucks_for(order) for order in region.open_orders())


def _products(rng: Random) -> dict[str, Product]:
    chosen = [
        (goods, name, sizes)
        for goods, count in _PRODUCTS.items()
        for name, sizes in rng.sample(list(DATA["products"][goods].items()), count)
    ]
    return {
        f"P{number}": Product(
            product_id=f"P{number}",
            name=name,
            kg=rng.randint(*sizes["kg"]),
            litres=rng.randint(*sizes["litres"]),
            goods=goods,
        )
        for number, (goods, name, sizes) in enumerate(chosen, 1)
    }


def _order(rng: Random, products: Mapping[str, Product], order_id: str, zone: str) -> Shipment:
    while True:
        chosen = sorted(rng.sample(list(products), rng.choice((1, 2, 2, 3))))
        lines = {product_id: rng.randint(1, _MAX_UNITS) for product_id in chosen}
        kg = sum(products[each].kg * units for each, units in lines.items())
        litres = sum(products[each].litres * units for each, units in lines.items())
        if max(kg, litres) <= _MAX_SIZE and not {"food", "chemical"} <= {products[each].goods for each in lines}:
            late_cost = round(sum(lines.values()) * rng.uniform(*_LATE_COST))
            return Shipment(order_id=order_id, zone=zone, lines=lines, due_day=rng.randint(1, 3), late_cost=late_cost)


def _region(
    rng: Random,
    region_id: str,
    products: dict[str, Product],
    order_ids: list[str],
    truck_ids: list[str],
    warehouse_ids: list[str],
) -> Region:
    """Any warehouse can fill any one order and any truck can hold it, so every order can be shipped alone."""
    orders = {order_id: _order(rng, products, order_id, rng.choice(ZONES)) for order_id in order_ids}
    stock: dict[str, dict[str, int]] = {warehouse_id: {} for warehouse_id in warehouse_ids}
    for product_id in products:
        demand = sum(order.lines.get(product_id, 0) for order in orders.values())
        for warehouse_id, units in zip(stock, _shares(rng, _STOCK * demand, len(stock), _MAX_UNITS), strict=True):
            stock[warehouse_id][product_id] = units
    region = Region(
        region_id=region_id,
        zones=ZONES,
        products=products,
        stock=stock,
        trucks={},
        orders=orders,
        unbooked_day=UNBOOKED_DAY,
    )

    weights, volumes = [*map(region.kg, orders.values())], [*map(region.litres, orders.values())]
    max_kg = _shares(rng, _CAPACITY * sum(weights), len(truck_ids), max(weights))
    max_litres = _shares(rng, _CAPACITY * sum(volumes), len(truck_ids), max(volumes))
    skipped = rng.sample(ZONES, len(ZONES))  # in turn, so that each zone has several trucks
    trucks = {
        truck_id: Truck(
            truck_id=truck_id,
            warehouse_id=warehouse_ids[index // _TRUCKS_PER_WAREHOUSE],
            max_kg=max_kg[index],
            max_litres=max_litres[index],
            fee=round((max_kg[index] + max_litres[index]) / 2 * rng.uniform(*_FEE)),
            arrival_days={zone: rng.randint(1, 4) for zone in ZONES if zone != skipped[index % len(ZONES)]},
        )
        for index, truck_id in enumerate(truck_ids)
    }
    return region.replace(trucks=trucks)


def _shares(rng: Random, total: float, count: int, least: int) -> list[int]:
    """Splits `total` unevenly. The weights are whole numbers, since Python versions sum floats differently."""
    weights = [rng.randint(65, 135) for _ in range(count)]
    return [max(least, round(total * weight / sum(weights))) for weight in weights]
