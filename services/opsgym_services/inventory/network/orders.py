"""A warehouse's dealings with its customers: decisions, deliveries and expiry."""

from opsgym_services.inventory.network.instructions import OrderDecision, Priority, WarehouseAction
from opsgym_services.inventory.network.records import CATALOGUE
from opsgym_services.inventory.network.round_state import RoundState, accepts, quoted, require_product
from opsgym_services.tool import ToolError


def decide(state: RoundState, name: str, action: WarehouseAction) -> None:
    def apply(entry: OrderDecision) -> None:
        order = state.orders.get(entry.order_id)
        if order is None or order.warehouse != name:
            raise ToolError(f"you have no open order {quoted(entry.order_id)}.")
        if order.accepted:
            raise ToolError(f"{order.id} is already accepted.")
        if accepts(entry.decision):
            state.orders[order.id] = order._replace(accepted=True)
        else:
            del state.orders[order.id]
            state.record("rejected", name, order.sku, order.units)

    state.apply_each(name, "order_decisions", action.order_decisions, apply)


def deliver(state: RoundState, name: str, action: WarehouseAction) -> None:
    """Each driver takes one whole order. An order that the stock cannot cover is passed over."""
    priorities = dict.fromkeys(CATALOGUE, 0)

    def rank(entry: Priority) -> None:
        require_product(entry.sku)
        priorities[entry.sku] = entry.priority

    state.apply_each(name, "local_priority", action.local_priority, rank)
    queue = [order for order in state.orders.values() if order.accepted and order.warehouse == name]
    queue.sort(key=lambda order: (-priorities[order.sku], order.due, -order.units * CATALOGUE[order.sku].value))
    drivers = state.drivers[name]
    for order in queue:
        if drivers and state.on_hand(name, order.sku) >= order.units:
            drivers -= 1
            del state.orders[order.id]
            state.sell(name, order.sku, order.units)
            state.record("delivered", name, order.sku, order.units)


def expire(state: RoundState) -> None:
    for order in [order for order in state.orders.values() if order.due <= state.round]:
        del state.orders[order.id]
        state.record("missed" if order.accepted else "ignored", order.warehouse, order.sku, order.units)
