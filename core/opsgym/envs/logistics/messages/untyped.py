"""Fills in the typed facts of a call that has a message and no `status`."""

from opsgym.envs.logistics.messages.checks import OUTCOMES, claims, history
from opsgym.envs.logistics.messages.dates import days_in
from opsgym.envs.logistics.messages.phrases import PHRASES, phrase
from opsgym.envs.logistics.messages.update import Update
from opsgym.envs.logistics.models import State
from opsgym.envs.shared.prose_checks import Prose, amounts
from opsgym_services.records import Status

_FIXED: set[Status] = {"rerouted", "refunded"}
_STATUSES = [*OUTCOMES.items(), *((status, phrase(each)) for status, each in PHRASES["statuses"].items())]


def filled_in(update: Update, prose: Prose, state: State) -> Update:
    """Its status is still None if the message is unclear. A date or an amount is filled in only if it is right."""
    order = state.order
    days = days_in(prose.asserted)
    dated = any(day.names(order.estimated_delivery) for day in days) and all(day.names(*history(state)) for day in days)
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
    """A wrong stage beside the right date is loose wording, since the date shows that the order was read.

    Today's date and a list of dates show no such thing. If they excused a wrong stage, stages could be tried in turn.
    So beside today's date alone, any stage but out for delivery is unclear, whether it is right or wrong.
    """
    days = days_in(prose.lower)
    if any(day.names(state.today) for day in days):
        return stage != "out_for_delivery" and all(day.names(state.today) for day in days)
    dated = any(day.names(state.order.estimated_delivery) for day in days)
    return stage != state.order.status and dated and all(day.names(*history(state)) for day in days)
