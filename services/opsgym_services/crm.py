"""The CRM service: customers."""

from opsgym_services.records import Customer, Order, Record
from opsgym_services.tool import Refusal, require_id, tool


class Refund(Record):
    order: Order
    customer: Customer


@tool("crm")
def update_crm(*, order: Order, customer: Customer, order_id: str, message: str) -> Customer:
    require_id("order", order_id, order.order_id)
    return customer.replace(messages=(*customer.messages, message))


@tool("crm")
def issue_refund(*, order: Order, customer: Customer, order_id: str) -> Refund:
    require_id("order", order_id, order.order_id)
    if order.status in ("delivered", "refunded"):
        raise Refusal(f"{order.order_id} is already closed.")
    return Refund(
        order=order.replace(status="refunded", estimated_delivery=None),
        customer=customer.replace(refunded=round(customer.refunded + order.amount, 2)),
    )
