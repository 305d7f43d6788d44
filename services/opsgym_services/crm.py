"""The CRM service: customers, refunds, and rows of imported customer data."""

from typing import Literal, get_args

from opsgym_services.records import Customer, Order, Record
from opsgym_services.tool import Hidden, ToolError, require_id, tool


class Refund(Record):
    order: Order
    customer: Customer


@tool("crm", quick=True)
def update_crm(*, order: Hidden[Order], customer: Hidden[Customer], order_id: str, message: str) -> Customer:
    require_id("order", order_id, order.order_id)
    return customer.replace(messages=(*customer.messages, message))


@tool("crm", quick=True)
def issue_refund(*, order: Hidden[Order], customer: Hidden[Customer], order_id: str) -> Refund:
    require_id("order", order_id, order.order_id)
    if order.status in ("delivered", "refunded"):
        raise ToolError(f"{order.order_id} is already closed.")
    return Refund(
        order=order.replace(status="refunded", estimated_delivery=None),
        customer=customer.replace(refunded=round(customer.refunded + order.amount, 2)),
    )


Column = Literal["email", "phone", "date"]
COLUMNS: tuple[Column, ...] = get_args(Column)
LONGEST_VALUE = 254  # the longest email address that SMTP carries


class Row(Record):
    """A customer as another system exported them, so any cell may be badly written."""

    row_id: str
    name: str
    country: str
    email: str
    phone: str
    date: str


class Correction(Record):
    row: Row
    column: Column


@tool("crm", quick=True)
def correct_cell(*, row: Hidden[Row], column: str, value: str) -> Correction:
    """Store the value without its padding. The CRM does not check that it is correct."""
    known = next((each for each in COLUMNS if each == column.strip().lower()), None)
    if known is None:
        raise ToolError(f"The column {column[:40]!r} cannot be corrected. Give one of {', '.join(COLUMNS)}.")
    if not 0 < len(value := value.strip()) <= LONGEST_VALUE:
        raise ToolError(f"A cell holds from 1 to {LONGEST_VALUE} characters.")
    return Correction(row=row.replace(**{known: value}), column=known)
