"""Weighs the claims of a message."""

from typing import get_args

from opsgym_services.records import Status

from .facts import Facts, Verdict


def judge(message: str, facts: Facts) -> Verdict:
    order, text = facts.order, message.lower().replace("_", " ").replace(",", "")
    claimed = {status for status in get_args(Status) if status.replace("_", " ") in text}
    if claimed - {order.status, facts.original.status}:
        return "false"
    if order.status not in claimed:
        return "silent"
    detail = f"{order.amount:.2f}" if order.status == "refunded" else str(order.estimated_delivery)
    return "detailed" if detail in text else "true"
