"""Compares an update with the order. Its typed fields can earn credit, and its text can only lose credit."""

from typing import NamedTuple

from opsgym.envs.logistics.messages.phrases import PHRASES, days_in, phrase
from opsgym.envs.logistics.messages.text_checks import OUTCOMES, claims, first_fault, known_dates
from opsgym.envs.logistics.messages.update import Update
from opsgym.envs.logistics.models import State
from opsgym.envs.shared.prose_checks import Fault, Prose, amounts
from opsgym_services.records import Status


class Verdict(NamedTuple):
    fault: Fault | None = None
    has_status: bool = False
    has_detail: bool = False
    in_note: bool = False
    """The fault is in the text, rather than in a typed field or a value read from the text in its place."""


def judge(update: Update, state: State) -> Verdict:
    if update.message:
        prose = Prose(update.message)
        if fault := first_fault(prose, state, typed=update.status is not None):
            return Verdict(fault, in_note=True)
        if update.status is None:
            update = _filled_from_text(update, prose, state)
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


_FIXED: set[Status] = {"rerouted", "refunded"}
_STATUSES = [*OUTCOMES.items(), *((status, phrase(each)) for status, each in PHRASES["statuses"].items())]


def _filled_from_text(update: Update, prose: Prose, state: State) -> Update:
    """For a call with no `status`, reads the typed fields from the text.

    The status stays None if the text is unclear. A date or an amount is filled in only if it is right.
    """
    order = state.order
    days = days_in(prose.asserted)
    dated = any(day.is_any_of(order.estimated_delivery) for day in days) and all(
        day.is_any_of(*known_dates(state)) for day in days
    )
    priced = any(each.cents == round(order.amount * 100) for each in amounts(prose.asserted))
    return update._replace(
        status=_status(prose, state),
        delivery_date=update.delivery_date or (order.estimated_delivery if dated else None),
        refund_amount=update.refund_amount or (order.amount if priced else 0),
    )


def _status(prose: Prose, state: State) -> Status | None:
    named = {status for status, pattern in _STATUSES if any(claims(pattern, prose))}
    named = named & _FIXED or named
    if len(named) != 1:
        return None
    [status] = named
    if status in _FIXED:
        return status
    return None if state.order.status in _FIXED or _is_unclear_stage(status, prose, state) else status


def _is_unclear_stage(stage: Status, prose: Prose, state: State) -> bool:
    """A wrong status beside the right date counts as unclear, not false: the date shows that the order was read.

    Today's date or a list of dates does not show that, and if it excused a wrong status, an agent could try each
    status in turn. So beside today's date alone, every status except out for delivery is unclear, right or wrong.
    """
    days = days_in(prose.lower)
    if any(day.is_any_of(state.today) for day in days):
        return stage != "out_for_delivery" and all(day.is_any_of(state.today) for day in days)
    dated = any(day.is_any_of(state.order.estimated_delivery) for day in days)
    return stage != state.order.status and dated and all(day.is_any_of(*known_dates(state)) for day in days)
