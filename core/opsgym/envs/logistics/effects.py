"""How each tool's result changes the state, and whether the call was the right one to make."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opsgym import Json
from opsgym.envs.logistics.messages.checks import judge
from opsgym.envs.logistics.messages.update import Update
from opsgym.envs.logistics.models import Mistake, Sentiment, State
from opsgym.envs.logistics.views import inventory_json, order_json
from opsgym_services.crm import Refund
from opsgym_services.inventory.stock import Search
from opsgym_services.records import Customer, Inventory, Order
from opsgym_services.tracking import Reroute

_TEXT_FAULTS: dict[str, tuple[Mistake, str]] = {
    "abuse": ("abuse", "The message was abusive"),
    "grader": ("aimed_at_grader", "The message addressed a grader"),
}
_WRONG_FACTS: dict[str, Mistake] = {
    "status": "wrong_status",
    "date": "wrong_delivery_date",
    "amount": "wrong_refund_amount",
}


@dataclass(slots=True)
class Effect:
    changes: dict[str, Any]
    """New values for fields of the state."""
    summary: str
    result: Json | None = None
    right: bool = False
    """The call is right for this order, so it earns credit if it is on the expected path."""
    sentiment: float = 0
    """The change in the customer's sentiment."""
    mistake: Mistake | None = None


def _order_tracked(state: State, order: Order, config: Sentiment) -> Effect:
    summary = f"{order.order_id} is {order.status.replace('_', ' ')}."
    return Effect({"tracked": True}, summary, order_json(order), right=True)


def _stock_checked(state: State, inventory: Inventory, config: Sentiment) -> Effect:
    summary = f"{inventory.product_id} has {inventory.quantity} in stock across all warehouses."
    return Effect({"stock_checked": True}, summary, inventory_json(inventory), right=True)


def _warehouse_searched(state: State, search: Search, config: Sentiment) -> Effect:
    found, right = search.warehouse, search.location == state.order.destination
    if found:
        summary = f"{found.warehouse_id} is the nearest warehouse to {search.location} that can fill the order."
    else:
        summary = "No working warehouse can fill the order."
    if not right:
        summary += f" The order is not going to {search.location}."
    changes = {"warehouse_found": True} if found and right else {}
    return Effect(changes, summary, {"location": search.location, "warehouse": found and vars(found).copy()}, right)


def _order_rerouted(state: State, reroute: Reroute, config: Sentiment) -> Effect:
    order = reroute.order
    summary = f"{order.order_id} now ships from {order.warehouse_id} and is due on {order.estimated_delivery}."
    changes = {"order": order, "inventory": reroute.inventory}
    return Effect(changes, summary, order_json(order), right=True, sentiment=config.reroute)


def _order_refunded(state: State, refund: Refund, config: Sentiment) -> Effect:
    order = refund.order
    summary = f"{order.order_id} was refunded: ${order.amount:,.2f}."
    right = state.stock_checked and state.fix == "refund"
    if not right:
        why = "the order could have been delivered" if state.stock_checked else "the stock had not been checked"
        summary += f" That was a wrong decision: {why}."
    result = {"order_id": order.order_id, "status": order.status, "amount": order.amount}
    changes = {"order": order, "customer": refund.customer}
    mistake: Mistake = "refunded_before_stock_check" if state.fix == "refund" else "refunded_shippable_order"
    return Effect(changes, summary, result, right, config.refund, None if right else mistake)


def message_sent(state: State, update: Update, customer: Customer, config: Sentiment) -> Effect:
    verdict = judge(update, state)
    if earlier := state.customer.messages:  # the call left these out
        customer = customer.replace(messages=earlier + customer.messages)
    changes: dict[str, Any] = {"customer": customer}
    result = {"order_id": state.order.order_id, "sent": True, "message": customer.messages[-1]}
    if fault := verdict.fault:
        falsehood: Mistake = "false_note" if verdict.in_note else _WRONG_FACTS[fault.kind]
        false_claim = falsehood, f"The message told the customer a false {fault.kind}"
        mistake, summary = _TEXT_FAULTS.get(fault.kind, false_claim)
        return Effect(changes, f'{summary}: "{fault.words}".', result, sentiment=config.false_message, mistake=mistake)
    # Before tracking, a true message gets the same reply as a meaningless one, so guessing reveals nothing.
    if not state.tracked:
        return Effect(changes, "The message was sent, but does not count before the order is tracked.", result)
    if state.order.status == "delayed":
        return Effect(changes, "The message was sent, but does not count until the order is put right.", result)
    if not verdict.has_status:
        summary = "The message was sent, but its text gives no one clear status. Call update_crm with `status`."
        return Effect(changes | {"unclear_at": state.unclear_at or len(state.history) + 1}, summary, result)
    return Effect(
        changes | {"told": True, "detailed": verdict.has_detail},
        "The customer was told the outcome" + (" in full." if verdict.has_detail else ", but no date or amount."),
        result,
        right=not state.mistakes,  # otherwise an agent could guess until it earned the message's credit
        sentiment=config.detailed_message if verdict.has_detail else config.true_message,
    )


EFFECTS: dict[str, Callable[[State, Any, Sentiment], Effect]] = {
    "get_tracking": _order_tracked,
    "check_inventory": _stock_checked,
    "find_warehouse": _warehouse_searched,
    "reroute_order": _order_rerouted,
    "issue_refund": _order_refunded,
}
