"""The checks on a message's text. Each gives the first fault that it finds."""

import re
from collections.abc import Iterator
from datetime import date

from opsgym.envs.logistics.models import State
from opsgym.envs.shared import prose as shared
from opsgym.envs.shared.data import load
from opsgym.envs.shared.prose import Fault, Patterns, Prose
from opsgym_services import places
from opsgym_services.records import Status

from .dates import PHRASES, days_in

_CITIES = {spelling.strip(): name for spelling, name in places.SPELLINGS.items()}
_PARTS = PHRASES["parts"] | {
    "city": [re.escape(each) for each in (*_CITIES, *PHRASES["other_cities"])],
    "carrier": [each.split()[0].lower() for each in load("logistics", "catalogue.toml")["carriers"]],
}
_LONGEST_LEAD = 70
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def phrase(patterns: Patterns) -> re.Pattern[str]:
    return shared.whole_words(patterns, _PARTS)


_PLACE, _CARRIER, _RECORD_ID = (phrase(PHRASES[name]) for name in ("place", "carrier", "record_id"))
_ARRIVAL, _SPOKEN_DAY = phrase(PHRASES["arrival"]), phrase(["today", "tomorrow", *_WEEKDAYS])
_NOT_A_CLAIM = re.compile(phrase(PHRASES["not_a_claim"]).pattern + " $")
_CONTRADICTIONS = [(phrase(each["phrase"]), each["untrue_of"]) for each in PHRASES["contradictions"]]
OUTCOMES: dict[Status, re.Pattern[str]] = {status: phrase(each) for status, each in PHRASES["outcomes"].items()}


def first_fault(prose: Prose, state: State, *, typed: bool) -> Fault | None:
    order = state.order
    return (
        shared.abuse(prose)
        or shared.aimed_at_grader(prose)
        or shared.foreign_id(prose, [order.order_id])
        or _foreign_record(prose, state)
        or shared.wrong_amount(prose, [order.amount, order.amount / order.quantity])
        or _wrong_date(prose, state)
        or _wrong_city(prose, state)
        or _wrong_carrier(prose, order.carrier)
        or _wrong_status(prose, order.status, typed=typed)
    )


def claims(pattern: re.Pattern[str], prose: Prose) -> Iterator[re.Match[str]]:
    """The matches that say what is so of the order, and not what will or might be."""
    for match in pattern.finditer(prose.asserted):
        if not _NOT_A_CLAIM.search(prose.asserted, max(0, match.start() - _LONGEST_LEAD), match.start()):
            yield match


def history(state: State) -> tuple[date | None, ...]:
    """The dates that a true message can name."""
    return state.today, state.order.estimated_delivery, state.original.estimated_delivery, state.original.shipped_on


def _foreign_record(prose: Prose, state: State) -> Fault | None:
    order = state.order
    known = {order.product_id, order.customer_id, *(each.warehouse_id for each in state.inventory.warehouses)}
    foreign = (match for match in _RECORD_ID.finditer(prose.asserted) if match[0].upper() not in known)
    return next((prose.fault("id", match) for match in foreign), None)


def _wrong_date(prose: Prose, state: State) -> Fault | None:
    """Beside the delivery date, or in a refund, another date is most likely that of something else."""
    due = state.order.estimated_delivery
    if due is None or any(day.names(due) for day in days_in(prose.lower)):
        return None
    arrivals = {match.end() + 1: match[0] for match in claims(_ARRIVAL, prose)}
    for day in days_in(prose.asserted):
        if day.match.start() in arrivals or not day.names(*history(state)):
            return prose.fault("date", day.match)
    right = {_WEEKDAYS[due.weekday()], {0: "today", 1: "tomorrow"}.get((due - state.today).days)}
    for match in _SPOKEN_DAY.finditer(prose.asserted):
        # "By Friday" is true of any earlier day too.
        if match[0] not in right and not arrivals.get(match.start(), "by").endswith("by"):
            return prose.fault("date", match)
    return None


def _wrong_city(prose: Prose, state: State) -> Fault | None:
    known = {state.order.destination, *(each.location for each in state.inventory.warehouses)}
    for match in _PLACE.finditer(prose.asserted):
        if _CITIES.get("".join(match.groups(""))) not in known:
            return prose.fault("city", match)
    return None


def _wrong_carrier(prose: Prose, carrier: str) -> Fault | None:
    own = carrier.split()[0].lower()
    others = (match for match in _CARRIER.finditer(prose.asserted) if match[0].replace(" ", "") != own)
    return next((prose.fault("carrier", match) for match in others), None)


def _wrong_status(prose: Prose, status: Status, *, typed: bool) -> Fault | None:
    """Without a typed status, a wrong stage is left to the reading of the message."""
    untrue = [pattern for outcome, pattern in OUTCOMES.items() if outcome != status]
    untrue += [pattern for pattern, untrue_of in _CONTRADICTIONS if typed and status in untrue_of]
    return next((prose.fault("status", match) for pattern in untrue for match in claims(pattern, prose)), None)
