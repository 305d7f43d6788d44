"""Tracking's tools for trucks and bookings, and inventory's tools for a region's stock."""

from collections.abc import Iterable

from opsgym_services.dispatch.records import Goods, Loading, Region
from opsgym_services.records import Record
from opsgym_services.tool import Hidden, ToolError, same_id, tool


class Load(Record):
    truck_id: str
    order_ids: tuple[str, ...]


class TruckLoad(Load):
    free_places: int
    goods: Goods


class Stock(Record):
    region_id: str
    free: dict[str, dict[str, int]]
    """The units that no booked order will take, by warehouse id and product id."""


class Refused(Record):
    order_id: str
    reason: str


class Plan(Record):
    """A region's bookings as a call leaves them, with what is free and what they cost."""

    region_id: str
    bookings: dict[str, str]
    refused: tuple[Refused, ...]
    loads: tuple[TruckLoad, ...]
    free_stock: dict[str, dict[str, int]]
    unbooked: tuple[str, ...]
    fees: int
    cost: int


class Count(Plan):
    stock: dict[str, dict[str, int]]


@tool("tracking", quick=True)
def view_region(*, region: Hidden[Region]) -> Plan:
    """The caller already has the region, and a copy in each recorded call would make long episodes large."""
    return _plan(region)


@tool("tracking", quick=True)
def book_orders(*, region: Hidden[Region], loads: tuple[Load, ...]) -> Plan:
    """Every named order first leaves its truck, so one call can swap orders between full trucks."""
    named = [order_id for load in loads for order_id in load.order_ids]
    moving = {_match(order_id, region.orders) for order_id in named}
    loading = Loading(region, (booking for booking in region.bookings.items() if booking[0] not in moving))
    refused = []
    for load in loads:
        truck_id = _match(load.truck_id, region.trucks)
        for given in load.order_ids:
            order_id, reason = _match(given, region.orders), None
            if order_id is None:
                reason = f"There is no such order in {region.region_id}."
            elif truck_id is None:
                reason = f"There is no truck {load.truck_id[:40]!r} in {region.region_id}."
            elif order_id in loading.bookings:
                reason = f"This call has already booked it on {loading.bookings[order_id]}."
            elif not (reason := loading.obstacle(region.orders[order_id], region.trucks[truck_id])):
                loading.add(region.orders[order_id], region.trucks[truck_id])
            if reason:
                refused.append(Refused(order_id=order_id or given[:40], reason=reason))
    going_back = {order_id: truck for order_id, truck in region.bookings.items() if order_id not in loading.bookings}
    return _plan(region.with_bookings(loading.bookings | going_back), refused)


@tool("tracking", quick=True)
def unbook_orders(*, region: Hidden[Region], order_ids: tuple[str, ...]) -> Plan:
    bookings, refused = dict(region.bookings), []
    for given in order_ids:
        if order_id := _match(given, bookings):
            del bookings[order_id]
        else:
            refused.append(Refused(order_id=given[:40], reason=f"No such order is booked in {region.region_id}."))
    return _plan(region.replace(bookings=bookings), refused)


@tool("inventory", quick=True)
def get_stock(*, region: Hidden[Region]) -> Stock:
    return Stock(region_id=region.region_id, free=Loading(region, region.bookings.items()).free_stock)


@tool("inventory", quick=True)
def correct_stock(*, region: Hidden[Region], warehouse_id: str, product_id: str, units: int) -> Count:
    """Sets the units on the shelf. If booked orders need more, the latest bookings are undone."""
    warehouse, product = _match(warehouse_id, region.stock), _match(product_id, region.products)
    if warehouse is None:
        raise ToolError(f"There is no warehouse {warehouse_id[:40]!r} in {region.region_id}.")
    if product is None:
        raise ToolError(f"There is no product {product_id[:40]!r}.")
    if units < 0:
        raise ToolError(f"A count cannot be negative, and this one is {units}.")
    counted = region.with_stock(warehouse, product, units)
    reason = f"{warehouse} no longer has enough of {product}, so the order was unbooked."
    undone = [Refused(order_id=each, reason=reason) for each in region.bookings if each not in counted.bookings]
    return Count(**dict(_plan(counted, undone)), stock=counted.stock)


def _match(given: str, known: Iterable[str]) -> str | None:
    return next((each for each in known if same_id(given, each)), None)


def _plan(region: Region, refused: Iterable[Refused] = ()) -> Plan:
    loading = Loading(region, region.bookings.items())
    loads = (
        TruckLoad(
            truck_id=truck_id,
            order_ids=tuple(order_id for order_id, booked_on in region.bookings.items() if booked_on == truck_id),
            free_places=loading.free_places[truck_id],
            goods=next(iter(loading.goods_on(truck_id)), "general"),
        )
        for truck_id, truck in region.trucks.items()
        if not truck.withdrawn
    )
    return Plan(
        region_id=region.region_id,
        bookings=region.bookings,
        refused=tuple(refused),
        loads=tuple(loads),
        free_stock=loading.free_stock,
        unbooked=tuple(order.order_id for order in region.open_orders() if order.order_id not in region.bookings),
        fees=region.fees(),
        cost=region.cost(),
    )
