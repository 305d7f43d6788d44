"""The shop's tools. Each refuses what is impossible, and knows nothing of what the shop's policy allows."""

import re
from collections.abc import Sequence
from typing import Literal, TypeVar

from opsgym_services.records import Record
from opsgym_services.shop.records import Account, Exchange, Item, Listing, OrderStatus, Outcome, Sale, Thread
from opsgym_services.tool import Hidden, ToolError, same_id, tool

RowT = TypeVar("RowT")

PAGE_SIZE = 10
MAX_CREDIT = 5000
MAX_UNITS = 20
LAST_DUE_DAY = 14
_PREVIEW = 60
_REPLIES: dict[Outcome, str] = {
    "resolved": "We have dealt with your request.",
    "declined": "We cannot do this, under clause {clause} of our handbook.",
    "escalated": "A manager will decide this, under clause {clause} of our handbook.",
    "withdrawn": "As you asked, we have changed nothing.",
}


class Page(Record):
    rows: tuple[dict[str, str | None], ...]
    page: int
    pages: int


def _page(records: Sequence[RowT], page: int) -> tuple[Sequence[RowT], int]:
    pages = max(1, -(-len(records) // PAGE_SIZE))
    if not 1 <= page <= pages:
        raise ToolError(f"There is no page {page}. The last is {pages}.")
    return records[(page - 1) * PAGE_SIZE : page * PAGE_SIZE], pages


@tool("tracking", quick=True)
def get_order(*, order: Hidden[Sale]) -> Sale:
    return order


@tool("tracking", quick=True)
def list_orders(*, orders: Hidden[tuple[Sale, ...]], status: OrderStatus | None, page: int) -> Page:
    shown, pages = _page([each for each in orders if status in (None, each.status)], page)
    rows = (
        {"order_id": each.order_id, "status": each.status, "items": ", ".join(item.name for item in each.items)}
        for each in shown
    )
    return Page(rows=tuple(rows), page=page, pages=pages)


@tool("tracking", quick=True)
def cancel_order(*, order: Hidden[Sale]) -> Sale:
    return _in_warehouse(order).replace(status="cancelled")


@tool("tracking", quick=True)
def hold_order(*, order: Hidden[Sale]) -> Sale:
    return _in_warehouse(order).replace(status="held")


@tool("tracking", quick=True)
def release_order(*, order: Hidden[Sale]) -> Sale:
    return _in_warehouse(order).replace(status="open")


@tool("tracking", quick=True)
def change_address(*, order: Hidden[Sale], zones: Hidden[tuple[str, ...]], postcode: str) -> Sale:
    code = postcode.strip().upper()
    if not re.fullmatch("[A-Z][0-9]{2}", code) or code[0] not in zones:
        raise ToolError(f"There is no postcode {postcode[:40]!r}. One is a zone ({', '.join(zones)}) and two digits.")
    return _in_warehouse(order).replace(postcode=code)


@tool("tracking", quick=True)
def change_due_day(*, order: Hidden[Sale], day: int) -> Sale:
    if not 1 <= day <= LAST_DUE_DAY:
        raise ToolError(f"An order can be due from day 1 to day {LAST_DUE_DAY}, and not on day {day}.")
    return _in_warehouse(order).replace(due_day=day)


@tool("tracking", quick=True)
def change_item(*, order: Hidden[Sale], new: Hidden[Listing], product_id: str, units: int) -> Sale:
    """Makes the item `units` of `new`. The customer pays the difference, or gets it back."""
    old = _item(_in_warehouse(order), product_id)
    if not 1 <= units <= MAX_UNITS:
        raise ToolError(f"An item has from 1 to {MAX_UNITS} units, and not {units}.")
    if new.product_id == old.product_id:
        item = old.replace(units=units)
    elif any(each.product_id == new.product_id for each in order.items):
        raise ToolError(f"{order.order_id} already has the {new.name}.")
    else:
        item = Item(product_id=new.product_id, name=new.name, units=units, unit_price=new.price)
    changed = order.replace(items=tuple(item if each is old else each for each in order.items))
    return changed.replace(paid=max(0, order.paid + changed.total - order.total))


@tool("tracking", quick=True)
def send_replacement(*, order: Hidden[Sale], product_id: str, units: int) -> Sale:
    if order.status not in ("shipped", "delivered"):
        raise ToolError(f"{order.order_id} is {order.status}, so there is nothing to replace.")
    item = _item(order, product_id)
    left = item.units - sum(each.units for each in order.replacements if each.product_id == item.product_id)
    if not 1 <= units <= left:
        raise ToolError(f"{order.order_id} has {left} of the {item.name} that can be replaced, and not {units}.")
    return order.replace(replacements=(*order.replacements, item.replace(units=units, unit_price=0)))


def _in_warehouse(order: Sale) -> Sale:
    if order.status not in ("open", "held"):
        raise ToolError(f"{order.order_id} is {order.status}, and can no longer be changed.")
    return order


def _item(order: Sale, product_id: str) -> Item:
    for item in order.items:
        if same_id(product_id, item.product_id):
            return item
    raise ToolError(f"{order.order_id} has only these products: {', '.join(each.name for each in order.items)}.")


@tool("inventory", quick=True)
def get_product(*, product: Hidden[Listing]) -> Listing:
    return product


@tool("crm", quick=True)
def get_customer(*, customer: Hidden[Account]) -> Account:
    return customer


@tool("crm", quick=True)
def refund(*, order: Hidden[Sale], amount: float) -> Sale:
    if order.status == "cancelled":
        raise ToolError(f"{order.order_id} is cancelled, so its payment has already gone back.")
    return order.replace(refunded=_added(order.refunded, amount, order.paid, "refunded"))


@tool("crm", quick=True)
def give_credit(*, order: Hidden[Sale], amount: float) -> Sale:
    return order.replace(credited=_added(order.credited, amount, MAX_CREDIT, "credited"))


def _added(so_far: float, amount: float, most: int, verb: str) -> float:
    total = round(so_far + round(amount, 2), 2)
    if total <= so_far:
        raise ToolError(f"An amount must be at least a cent, and this one is {amount:g}.")
    if total > most:
        raise ToolError(f"At most ${most - so_far:.2f} more can be {verb} on this order.")
    return total


@tool("ticketing", quick=True)
def get_ticket(*, ticket: Hidden[Thread]) -> Thread:
    return ticket


@tool("ticketing", quick=True)
def list_tickets(*, tickets: Hidden[tuple[Thread, ...]], status: Literal["open", "closed"] | None, page: int) -> Page:
    shown, pages = _page([each for each in tickets if status in (None, "closed" if each.outcome else "open")], page)
    rows = (
        {
            "ticket_id": each.ticket_id,
            "channel": each.channel,
            "status": each.outcome or "open",
            "starts": each.text[:_PREVIEW],
        }
        for each in shown
    )
    return Page(rows=tuple(rows), page=page, pages=pages)


@tool("ticketing", quick=True)
def send_message(*, ticket: Hidden[Thread], answer: Hidden[str], text: str) -> Thread:
    """A repeated exchange moves to the end, so that a thread's length has a bound."""
    exchange = Exchange(agent=text, customer=answer)
    return ticket.replace(exchanges=(*(each for each in ticket.exchanges if each != exchange), exchange))


@tool("ticketing", quick=True)
def close_ticket(
    *, ticket: Hidden[Thread], protest: Hidden[str | None], outcome: Outcome, clause: int | None, note: str
) -> Thread:
    """Replaces any earlier outcome. A `protest` is the customer's answer, and leaves the ticket open."""
    cites = outcome in ("declined", "escalated")
    if cites and not clause:
        raise ToolError(f"To close a ticket as {outcome}, give the clause's number.")
    reply = _REPLIES[outcome].format(clause=clause)
    if protest:
        exchanges = (*ticket.exchanges, Exchange(agent=reply, customer=protest))
        return ticket.replace(exchanges=exchanges, outcome=None, clause=None, reply=None, note=note)
    return ticket.replace(outcome=outcome, clause=clause if cites else None, reply=reply, note=note)
