"""Checks a message's text against the order. Each check returns the first fault that it finds."""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import chain

from opsgym.envs.logistics.messages.phrases import (
    CITIES,
    PARTS,
    PHRASES,
    RELATIVE_DAY,
    SITES,
    count,
    days_from,
    days_in,
    phrase,
)
from opsgym.envs.logistics.models import State
from opsgym.envs.shared import prose_checks
from opsgym.envs.shared.prose_checks import Fault, Prose, WordPattern, follows, lead_in
from opsgym_services.records import Order, Status

_PLACE, _CARRIER, _RECORD_ID, _ROUTE, _QUANTITY, _EACH = (
    phrase(PHRASES[name]) for name in ("place", "carrier", "record_id", "route", "quantity", "each")
)
_ARRIVAL, _PAST_ARRIVAL, _DEPARTURE = (phrase(PHRASES[name]) for name in ("arrival", "past_arrival", "departure"))
_NOT_A_CLAIM, _NOT_THE_DELIVERY, _TOTAL_AFTER = (
    lead_in(PHRASES[name], PARTS) for name in ("not_a_claim", "not_the_delivery", "total_after")
)
_TOTAL_BEFORE = phrase(PHRASES["total_before"])
_BEFORE_DAY = re.compile(
    r"(?: (?:on|by|this(?! morning| afternoon| evening)|last(?! night)|later|earlier|the)\b){0,2} "
)
_CONTRADICTIONS, _DENIALS = (
    [(phrase(each["phrase"]), each["untrue_of"]) for each in PHRASES[name]] for name in ("contradictions", "denials")
)
OUTCOMES: dict[Status, WordPattern] = {status: phrase(each) for status, each in PHRASES["outcomes"].items()}


def first_fault(prose: Prose, state: State, *, typed: bool) -> Fault | None:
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


def claims(pattern: WordPattern, prose: Prose) -> Iterator[re.Match[str]]:
    """The matches that state a fact about the order, rather than what will or might happen."""
    return (match for match in pattern.regex.finditer(prose.asserted) if not follows(_NOT_A_CLAIM, match))


def known_dates(state: State) -> tuple[date | None, ...]:
    """The dates that a true message can name."""
    return state.today, state.order.estimated_delivery, state.original.estimated_delivery, state.original.shipped_on


def _foreign_record(prose: Prose, state: State) -> Fault | None:
    order = state.order
    known = {order.product_id, order.customer_id, *(each.warehouse_id for each in state.inventory.warehouses)}
    foreign = (match for match in _RECORD_ID.regex.finditer(prose.asserted) if match[0].upper() not in known)
    return next((prose.fault("id", match) for match in foreign), None)


def _unit_price_as_total(prose: Prose, order: Order) -> Fault | None:
    """Finds the unit price given as the total. A note that also has the total, or a word such as "each", passes."""
    sums = list(prose_checks.amounts(prose.asserted))
    if any(each.cents == round(order.amount * 100) for each in sums) or _EACH.regex.search(prose.lower):
        return None
    unit_price = round(order.amount / order.quantity * 100)
    totals = (match for cents, match in sums if cents == unit_price and _is_called_total(match))
    return next((prose.fault("amount", match) for match in totals), None)


def _is_called_total(amount: re.Match[str]) -> bool:
    return bool(follows(_TOTAL_AFTER, amount) or _TOTAL_BEFORE.regex.match(amount.string, amount.end() + 1))


def _wrong_quantity(prose: Prose, order: Order) -> Fault | None:
    wrong = (match for match in _QUANTITY.regex.finditer(prose.asserted) if count(match[1]) != order.quantity)
    return next((prose.fault("quantity", match) for match in wrong), None)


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
    unknown = (day for day in days_in(prose.asserted) if not day.is_any_of(*known_dates(state)))
    return next((prose.fault("date", day.match) for day in unknown), None)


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
                return prose.fault("date", day.match)
        elif relative := RELATIVE_DAY.regex.match(text, gap.end()):
            meant = days_from(today, relative)
            if ahead not in meant and not (is_deadline and ahead < meant[-1]):
                return prose.fault("date", relative)
    return None


def _wrong_city(prose: Prose, state: State) -> Fault | None:
    known = {state.order.destination, *(each.location for each in state.inventory.warehouses)}
    for match in _PLACE.regex.finditer(prose.asserted):
        if CITIES.get("".join(match.groups(""))) not in known:
            return prose.fault("city", match)
    return None


def _wrong_warehouse(prose: Prose, state: State) -> Fault | None:
    on_route = (state.order.warehouse_id, state.original.warehouse_id)
    for match in _ROUTE.regex.finditer(prose.asserted):
        if SITES["".join(match.groups(""))] not in on_route and not follows(_NOT_THE_DELIVERY, match):
            return prose.fault("city", match)
    return None


def _wrong_carrier(prose: Prose, carrier: str) -> Fault | None:
    own = carrier.split()[0].lower()
    others = (match for match in _CARRIER.regex.finditer(prose.asserted) if match[0].replace(" ", "") != own)
    return next((prose.fault("carrier", match) for match in others), None)


def _wrong_status(prose: Prose, status: Status, *, typed: bool) -> Fault | None:
    """Without a typed status, only false outcomes are faults here. verdict.py reads the text for the other statuses."""
    untrue = [pattern for outcome, pattern in OUTCOMES.items() if outcome != status]
    untrue += [pattern for pattern, untrue_of in _CONTRADICTIONS if typed and status in untrue_of]
    denials = (pattern.regex.finditer(prose.lower) for pattern, untrue_of in _DENIALS if typed and status in untrue_of)
    matches = chain(*(claims(pattern, prose) for pattern in untrue), *denials)
    return next((prose.fault("status", match) for match in matches), None)
