"""A region's orders, trucks and stock, and the rules for what a truck can take. Money is in whole dollars."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal, Self

from opsgym_services.records import Record

Goods = Literal["general", "food", "chemical"]


class Product(Record):
    product_id: str
    name: str
    goods: Goods
    """Food and chemicals cannot share a truck."""


class Shipment(Record):
    """The part of an order that a plan depends on. It travels whole, on one truck. Today is day 0."""

    order_id: str
    zone: str
    lines: dict[str, int]
    """Units, by product id."""
    due_day: int
    late_cost: int
    """For each day after `due_day`."""
    handling: dict[str, int] = {}
    """What each warehouse charges for sending it. One that is not listed charges nothing."""
    status: Literal["open", "held", "cancelled"] = "open"
    """Only an open order can be booked, and only an open order costs anything."""

    def lateness(self, arrival_day: int) -> int:
        return max(0, arrival_day - self.due_day) * self.late_cost


class Truck(Record):
    truck_id: str
    warehouse_id: str
    places: int
    """How many orders it holds. Each order takes one pallet place."""
    fee: int
    """Paid if the truck carries anything."""
    arrival_days: dict[str, int]
    """By each zone that it serves."""
    withdrawn: bool = False


class Region(Record):
    """One planning problem. Regions share no stock, truck or order.

    Its bookings are always possible: each `with_` method unbooks the orders that its change leaves no room for.
    """

    region_id: str
    zones: tuple[str, ...]
    products: dict[str, Product]
    stock: dict[str, dict[str, int]]
    """Units by warehouse id and product id, including those that booked orders will take."""
    trucks: dict[str, Truck]
    orders: dict[str, Shipment]
    unbooked_day: int
    """When an open order that is on no truck arrives. It needs no stock and pays no fee."""
    bookings: dict[str, str] = {}
    """Truck ids by order id, earliest booking first."""

    def open_orders(self) -> list[Shipment]:
        return [order for order in self.orders.values() if order.status == "open"]

    def goods(self, order: Shipment) -> set[Goods]:
        return {self.products[product].goods for product in order.lines} - {"general"}

    def trucks_for(self, order: Shipment) -> list[Truck]:
        """The trucks that could take this order if nothing else were booked."""
        empty = Loading(self)
        return [truck for truck in self.trucks.values() if empty.obstacle(order, truck) is None]

    def order_cost(self, order: Shipment, truck_id: str | None) -> int:
        """The order's lateness and handling on a truck that serves its zone, or its lateness on none."""
        if truck_id is None:
            return order.lateness(self.unbooked_day)
        truck = self.trucks[truck_id]
        return order.lateness(truck.arrival_days[order.zone]) + order.handling.get(truck.warehouse_id, 0)

    def fees(self) -> int:
        return sum(self.trucks[truck_id].fee for truck_id in set(self.bookings.values()))

    def cost(self) -> int:
        """What the bookings cost as they stand."""
        return self.fees() + sum(self.order_cost(each, self.bookings.get(each.order_id)) for each in self.open_orders())

    def with_bookings(self, bookings: Mapping[str, str]) -> Self:
        """The region with these bookings and no others. They are made in order, and impossible ones are left out."""
        loading = Loading(self)
        for order_id, truck_id in bookings.items():
            order, truck = self.orders.get(order_id), self.trucks.get(truck_id)
            if order and truck and loading.obstacle(order, truck) is None:
                loading.add(order, truck)
        return self.replace(bookings=loading.bookings)

    def with_order(self, order: Shipment) -> Self:
        """Add an order, or replace the one with its id. If it no longer fits, it is the one that is unbooked."""
        changed = self.replace(orders=self.orders | {order.order_id: order})
        return changed.with_bookings(dict(sorted(self.bookings.items(), key=lambda each: each[0] == order.order_id)))

    def with_truck(self, truck: Truck) -> Self:
        return self.replace(trucks=self.trucks | {truck.truck_id: truck}).with_bookings(self.bookings)

    def with_stock(self, warehouse_id: str, product_id: str, units: int) -> Self:
        stock = self.stock | {warehouse_id: self.stock[warehouse_id] | {product_id: units}}
        return self.replace(stock=stock).with_bookings(self.bookings)


class Loading:
    """What is still free in a region, kept up to date while orders are added to trucks and removed."""

    def __init__(self, region: Region, bookings: Iterable[tuple[str, str]] = ()) -> None:
        self.region = region
        self.bookings: dict[str, str] = {}
        self.free_places = {truck_id: truck.places for truck_id, truck in region.trucks.items()}
        self.free_stock = {warehouse_id: dict(units) for warehouse_id, units in region.stock.items()}
        self._goods: dict[str, Counter[Goods]] = {truck_id: Counter() for truck_id in region.trucks}
        for order_id, truck_id in bookings:
            self.add(region.orders[order_id], region.trucks[truck_id])

    def obstacle(self, order: Shipment, truck: Truck) -> str | None:
        """Why the truck cannot take this order as well, or None if it can."""
        truck_id, region = truck.truck_id, self.region
        if order.status != "open":
            return f"The order is {order.status}."
        if truck.withdrawn:
            return f"{truck_id} is withdrawn."
        if order.zone not in truck.arrival_days:
            return f"{truck_id} does not serve zone {order.zone}."
        if not self.free_places[truck_id]:
            return f"{truck_id} has no free place."
        for product_id, units in order.lines.items():
            if units > (free := self.free_stock[truck.warehouse_id][product_id]):
                return f"The order needs {units} of {product_id}, and {truck.warehouse_id} has {free} free."
        if len(region.goods(order) | self.goods_on(truck_id)) > 1:
            return f"Food and chemicals would share {truck_id}."
        return None

    def goods_on(self, truck_id: str) -> set[Goods]:
        return {goods for goods, orders in self._goods[truck_id].items() if orders}

    def add(self, order: Shipment, truck: Truck) -> None:
        self.bookings[order.order_id] = truck.truck_id
        self._take(order, truck, 1)

    def remove(self, order: Shipment) -> None:
        self._take(order, self.region.trucks[self.bookings.pop(order.order_id)], -1)

    def _take(self, order: Shipment, truck: Truck, sign: int) -> None:
        self.free_places[truck.truck_id] -= sign
        for product_id, units in order.lines.items():
            self.free_stock[truck.warehouse_id][product_id] -= sign * units
        for goods in self.region.goods(order):
            self._goods[truck.truck_id][goods] += sign
