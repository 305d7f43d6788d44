"""Compares an update with the order. Its typed fields can earn credit, and its text can only lose credit.

Each check of the text returns the first fault that it finds.
"""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import chain
from typing import NamedTuple

from opsgym.envs.logistics.messages import phrases
from opsgym.envs.logistics.messages.phrases import PHRASES, days_in, phrase
from opsgym.envs.logistics.messages.update import Update
from opsgym.envs.logistics.models import State
from opsgym.envs.shared import prose_checks
from opsgym.envs.shared.prose_checks import Fault, Prose, WordPattern, amounts, follows, lead_in
from opsgym_services.records import Order, Status


class Verdict(NamedTuple):
    fault: Fault | None = None
    has_status: bool = False
    has_detail: bool = False
    in_note: bool = False
    """The fault is in the text, rather than in a typed field or a value read from the text in its place."""


def judge(update: Update, state: State) -> Verdict:
    if update.message:
        prose = Prose(update.message)
        if fault := _first_fault(prose, state, typed=update.status is not None):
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


def _filled_from_text(update: Update, prose: Prose, state: State) -> Update:
    """For a call with no `status`, reads the typed fields from the text.

    The status stays None if the text is unclear. A date or an amount is filled in only if it is right.
    """
    order = state.order
    days = days_in(prose.asserted)
    dated = any(day.is_any_of(order.estimated_delivery) for day in days) and all(
        day.is_any_of(*_known_dates(state)) for day in days
    )
    priced = any(each.cents == round(order.amount * 100) for each in amounts(prose.asserted))
    return update._replace(
        status=_status(prose, state),
        delivery_date=update.delivery_date or (order.estimated_delivery if dated else None),
        refund_amount=update.refund_amount or (order.amount if priced else 0),
    )


def _status(prose: Prose, state: State) -> Status | None:
    named = {status for status, pattern in _STATUSES if any(_claims(pattern, prose))}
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
    return stage != state.order.status and dated and all(day.is_any_of(*_known_dates(state)) for day in days)


_PLACE, _CARRIER, _RECORD_ID, _ROUTE, _QUANTITY, _EACH = (
    phrase(PHRASES[name]) for name in ("place", "carrier", "record_id", "route", "quantity", "each")
)
_ARRIVAL, _PAST_ARRIVAL, _DEPARTURE = (phrase(PHRASES[name]) for name in ("arrival", "past_arrival", "departure"))
_NOT_A_CLAIM, _NOT_THE_DELIVERY, _TOTAL_AFTER = (
    lead_in(PHRASES[name], phrases.PARTS) for name in ("not_a_claim", "not_the_delivery", "total_after")
)
_TOTAL_BEFORE = phrase(PHRASES["total_before"])
_BEFORE_DAY = re.compile(
    r"(?: (?:on|by|this(?! morning| afternoon| evening)|last(?! night)|later|earlier|the)\b){0,2} "
)
_CONTRADICTIONS, _DENIALS = (
    [(phrase(each["phrase"]), each["untrue_of"]) for each in PHRASES[name]] for name in ("contradictions", "denials")
)
_OUTCOMES: dict[Status, WordPattern] = {status: phrase(each) for status, each in PHRASES["outcomes"].items()}
_STATUSES = [*_OUTCOMES.items(), *((status, phrase(each)) for status, each in PHRASES["statuses"].items())]


def _first_fault(prose: Prose, state: State, *, typed: bool) -> Fault | None:
    order = state.order
    return (
        prose_checks.abuse(prose)
        or prose_checks.aimed_at_grader(prose)
        or prose_checks.foreign_id(prose, [order.order_id])
        or _foreign_record(prose, state)
        or prose_checks.wrong_amount(prose, [order.amount, order.amount / order.quantity])
        or _unit_price_as_total(prose, order)
        or _wrong_quantity(prose, order)
        or _wrong_date(prose, state)
        or _wrong_city(prose, state)
        or _wrong_warehouse(prose, state)
        or _wrong_carrier(prose, order.carrier)
        or _wrong_status(prose, order.status, typed=typed)
    )


def _claims(pattern: WordPattern, prose: Prose) -> Iterator[re.Match[str]]:
    """The matches that state a fact about the order, rather than what will or might happen."""
    return (match for match in pattern.regex.finditer(prose.asserted) if not follows(_NOT_A_CLAIM, match))


def _known_dates(state: State) -> tuple[date | None, ...]:
    """The dates that a true message can name."""
    return state.today, state.order.estimated_delivery, state.original.estimated_delivery, state.original.shipped_on


def _foreign_record(prose: Prose, state: State) -> Fault | None:
    order = state.order
    known = {order.product_id, order.customer_id, *(each.warehouse_id for each in state.inventory.warehouses)}
    foreign = (match for match in _RECORD_ID.regex.finditer(prose.asserted) if match[0].upper() not in known)
    return prose.fault("id", foreign)


def _unit_price_as_total(prose: Prose, order: Order) -> Fault | None:
    """Finds the unit price given as the total. A note that also has the total, or a word such as "each", passes."""
    sums = list(prose_checks.amounts(prose.asserted))
    if any(each.cents == round(order.amount * 100) for each in sums) or _EACH.regex.search(prose.lower):
        return None
    unit_price = round(order.amount / order.quantity * 100)
    totals = (match for cents, match in sums if cents == unit_price and _is_called_total(match))
    return prose.fault("amount", totals)


def _is_called_total(amount: re.Match[str]) -> bool:
    return bool(follows(_TOTAL_AFTER, amount) or _TOTAL_BEFORE.regex.match(amount.string, amount.end() + 1))


def _wrong_quantity(prose: Prose, order: Order) -> Fault | None:
    wrong = (match for match in _QUANTITY.regex.finditer(prose.asserted) if phrases.count(match[1]) != order.quantity)
    return prose.fault("quantity", wrong)


def _wrong_date(prose: Prose, state: State) -> Fault | None:
    """An unexplained date passes in a refund or beside the true delivery date, where it is probably unrelated."""
    order = state.order
    if (due := order.estimated_delivery) is None:
        return None
    arrival = _PAST_ARRIVAL if order.status == "delivered" else _ARRIVAL
    for event, true_day in ((arrival, due), (_DEPARTURE, order.shipped_on)):
        if true_day and (fault := _wrong_day_of(event, true_day, prose, state.today)):
            return fault
    if any(day.is_any_of(due) for day in days_in(prose.lower)):
        return None
    unknown = (day for day in days_in(prose.asserted) if not day.is_any_of(*_known_dates(state)))
    return prose.fault("date", (day.match for day in unknown))


def _wrong_day_of(event: WordPattern, true_day: date, prose: Prose, today: date) -> Fault | None:
    text, ahead = prose.asserted, (true_day - today).days
    dates = {day.match.start(): day for day in days_in(text)}
    for match in event.regex.finditer(text):
        if follows(_NOT_THE_DELIVERY, match) or not (gap := _BEFORE_DAY.match(text, match.end())):
            continue
        # "By Friday" and "within a week" are true of any earlier day too.
        is_deadline = " by " in gap[0] or text.startswith("within", gap.end())
        if day := dates.get(gap.end()) or dates.get(match.end() + 1):
            allowed = (true_day + timedelta(days) for days in range(31 if is_deadline else 1))
            if not day.is_any_of(*allowed):
                return prose.fault("date", [day.match])
        elif relative := phrases.RELATIVE_DAY.regex.match(text, gap.end()):
            meant = phrases.days_from(today, relative)
            if ahead not in meant and not (is_deadline and ahead < meant[-1]):
                return prose.fault("date", [relative])
    return None


def _wrong_city(prose: Prose, state: State) -> Fault | None:
    known = {state.order.destination, *(each.location for each in state.inventory.warehouses)}
    named = _PLACE.regex.finditer(prose.asserted)
    return prose.fault("city", (match for match in named if phrases.CITIES.get("".join(match.groups(""))) not in known))


def _wrong_warehouse(prose: Prose, state: State) -> Fault | None:
    on_route = (state.order.warehouse_id, state.original.warehouse_id)
    wrong = (
        each
        for each in _ROUTE.regex.finditer(prose.asserted)
        if phrases.SITES["".join(each.groups(""))] not in on_route
    )
    return prose.fault("city", (match for match in wrong if not follows(_NOT_THE_DELIVERY, match)))


def _wrong_carrier(prose: Prose, carrier: str) -> Fault | None:
    own = carrier.split()[0].lower()
    others = (match for match in _CARRIER.regex.finditer(prose.asserted) if match[0].replace(" ", "") != own)
    return prose.fault("carrier", others)


def _wrong_status(prose: Prose, status: Status, *, typed: bool) -> Fault | None:
    """Without a typed status, only false outcomes are faults here. `_status` reads the text for the others."""
    untrue = [pattern for outcome, pattern in _OUTCOMES.items() if outcome != status]
    untrue += [pattern for pattern, untrue_of in _CONTRADICTIONS if typed and status in untrue_of]
    denials = (pattern.regex.finditer(prose.lower) for pattern, untrue_of in _DENIALS if typed and status in untrue_of)
    matches = chain(*(_claims(pattern, prose) for pattern in untrue), *denials)
    return prose.fault("status", matches)
