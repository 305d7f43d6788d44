"""The tracking service: orders and shipments."""

from datetime import date, timedelta

from opsgym_services.records import Inventory, Order, Record
from opsgym_services.tool import Hidden, ToolError, require_id, same_id, tool


class Reroute(Record):
    order: Order
    inventory: Inventory


@tool("tracking", quick=True)
def get_tracking(*, order: Hidden[Order], order_id: str) -> Order:
    require_id("order", order_id, order.order_id)
    return order


@tool("tracking", quick=True)
def reroute_order(
    *, order: Hidden[Order], inventory: Hidden[Inventory], today: Hidden[date], order_id: str, warehouse_id: str
) -> Reroute:
    require_id("order", order_id, order.order_id)
    if order.status != "delayed":
        raise ToolError(f"Only a delayed order can be rerouted, and this one is {order.status}.")
    source = next((each for each in inventory.warehouses if same_id(warehouse_id, each.warehouse_id)), None)
    if source is None:
        raise ToolError(f"There is no warehouse {warehouse_id[:40]!r} for this product.")
    if not source.working:
        raise ToolError(f"{source.warehouse_id} is closed.")
    if not source.can_ship(order.quantity):
        raise ToolError(f"{source.warehouse_id} has {source.available_stock} and the order needs {order.quantity}.")

    emptier = source.replace(available_stock=source.available_stock - order.quantity)
    warehouses = tuple(emptier if each is source else each for each in inventory.warehouses)
    moved = order.replace(
        status="rerouted",
        warehouse_id=source.warehouse_id,
        last_known_location=source.location,
        estimated_delivery=today + timedelta(days=source.estimated_reroute_days),
    )
    return Reroute(order=moved, inventory=Inventory.of(inventory.product_id, warehouses))
