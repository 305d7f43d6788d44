"""Compares an update with the order. The typed facts can earn credit, and the text can only lose it."""

from typing import NamedTuple

from opsgym.envs.logistics.messages.checks import first_fault
from opsgym.envs.logistics.messages.untyped import filled_in
from opsgym.envs.logistics.messages.update import Update
from opsgym.envs.logistics.models import State
from opsgym.envs.shared.prose_checks import Fault, Prose


class Verdict(NamedTuple):
    fault: Fault | None = None
    has_status: bool = False
    has_detail: bool = False
    in_note: bool = False
    """The fault is in the text, and not in a typed fact or one that the text stood for."""


def judge(update: Update, state: State) -> Verdict:
    if update.message:
        prose = Prose(update.message)
        if fault := first_fault(prose, state, typed=update.status is not None):
            return Verdict(fault, in_note=True)
        if update.status is None:
            update = filled_in(update, prose, state)
    order = state.order
    if update.status is None:
        return Verdict()
    if update.status != order.status:
        return Verdict(Fault("status", update.status))
    if order.status == "refunded":
        if update.refund_amount not in (0, order.amount):
            return Verdict(Fault("amount", f"${update.refund_amount:,.2f}"))
        return Verdict(has_status=True, has_detail=bool(update.refund_amount))
    if update.delivery_date not in (None, order.estimated_delivery):
        return Verdict(Fault("date", str(update.delivery_date)))
    return Verdict(has_status=True, has_detail=bool(update.delivery_date))
