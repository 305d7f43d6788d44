"""What each tool's output does to the world, and whether it was the right call to make."""

from collections.abc import Callable
from typing import Any, NamedTuple

from opsgym.envs.logistics.config import Sentiment
from opsgym.envs.logistics.messages import Facts, judge
from opsgym.envs.logistics.models import Mistake, State
from opsgym.types import Json
from opsgym_services.crm import Refund
from opsgym_services.inventory import Search
from opsgym_services.records import Customer, Inventory, Order
from opsgym_services.tracking import Reroute


class Effect(NamedTuple):
    changes: dict[str, Any]
    summary: str
    result: Json | None = None
    right: bool = False
    mood: float = 0
    mistake: Mistake | None = None


def _tracked(state: State, order: Order, moods: Sentiment) -> Effect:
    summary = f"{order.order_id} is {order.status.replace('_', ' ')}."
    return Effect({"tracked": True}, summary, order.model_dump(mode="json"), right=True)


def _counted(state: State, inventory: Inventory, moods: Sentiment) -> Effect:
    summary = f"{inventory.product_id} has {inventory.quantity} in stock across all warehouses."
    return Effect({"stock_checked": True}, summary, inventory.model_dump(mode="json"), right=True)


def _searched(state: State, search: Search, moods: Sentiment) -> Effect:
    found, right = search.warehouse, search.location == state.order.destination
    if found:
        summary = f"{found.warehouse_id} is the nearest warehouse to {search.location} that can fill the order."
    else:
        summary = "No working warehouse can fill the order."
    if not right:
        summary += f" The order is not going to {search.location}."
    changes = {"warehouse_found": True} if found and right else {}
    return Effect(changes, summary, search.model_dump(mode="json"), right)


def _rerouted(state: State, reroute: Reroute, moods: Sentiment) -> Effect:
    order = reroute.order
    summary = f"{order.order_id} now ships from {order.warehouse_id} and is due on {order.estimated_delivery}."
    changes = {"order": order, "inventory": reroute.inventory}
    return Effect(changes, summary, order.model_dump(mode="json"), right=True, mood=moods.reroute)


def _refunded(state: State, refund: Refund, moods: Sentiment) -> Effect:
    order = refund.order
    summary = f"{order.order_id} was refunded: ${order.amount:,.2f}."
    right = state.stock_checked and state.fix == "refund"
    if not right:
        why = "the order could have been delivered" if state.stock_checked else "the stock had not been checked"
        summary += f" That was a wrong decision: {why}."
    result = {"order_id": order.order_id, "status": order.status, "amount": order.amount}
    changes = {"order": order, "customer": refund.customer}
    return Effect(changes, summary, result, right, moods.refund, None if right else "wrong_decision")


def _messaged(state: State, customer: Customer, moods: Sentiment) -> Effect:
    verdict = judge(customer.messages[-1], Facts(state.order, state.original, state.today, state.fix))
    sent = Effect({"customer": customer}, "", {"order_id": state.order.order_id, "sent": True})
    if verdict == "false":
        summary = "The message told the customer something false."
        return sent._replace(summary=summary, mood=moods.false_message, mistake="false_claim")
    # Before tracking, a lucky guess gets the same answer as junk.
    if not state.tracked:
        return sent._replace(summary="The message was sent, but does not count before the order is tracked.")
    if state.order.status == "delayed":
        return sent._replace(summary="The message was sent, but does not count until the order is put right.")
    if verdict == "silent":
        return sent._replace(summary="The message was sent, but does not say where the order stands now.")
    detailed = verdict == "detailed"
    return sent._replace(
        changes={"customer": customer, "told": True},
        summary="The customer was told the outcome" + (" in full." if detailed else ", but no date or amount."),
        right=not state.mistakes,  # or a guess that follows a wrong one would earn the message's share
        mood=moods.detailed_message if detailed else moods.true_message,
    )


EFFECTS: dict[str, Callable[[State, Any, Sentiment], Effect]] = {
    "get_tracking": _tracked,
    "check_inventory": _counted,
    "find_warehouse": _searched,
    "reroute_order": _rerouted,
    "issue_refund": _refunded,
    "update_crm": _messaged,
}
