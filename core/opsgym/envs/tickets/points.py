"""The points that a text can be asked to make. Each refuses a text that hedges across several answers."""

import re
from collections.abc import Callable, Collection
from string import digits
from typing import Literal, NamedTuple

from opsgym.envs.tickets.bank import REPLIES, Measure
from opsgym.envs.tickets.models import Case, Ground, Remedy
from opsgym.envs.tickets.naming import names_problem, told
from opsgym.envs.tickets.policy import HOURS, REFUND_LIMIT
from opsgym.envs.tickets.text import pattern, says, without
from opsgym.envs.tickets.writing import money
from opsgym_services.records import Urgency

_TIME = pattern(REPLIES["time"])
_FIGURES = {measure: pattern(wording) for measure, wording in REPLIES["figures"].items()}


class Point(NamedTuple):
    name: str
    met: Callable[[str], bool]
    """Takes the text as `plain` leaves it."""
    example: str
    """One sentence that makes the point."""
    role: Literal["credit", "essential", "lapse"] = "credit"
    """Missing an essential point forfeits the rest. A lapse counts only when it is missed."""


def problem(case: Case) -> Point:
    """Says what the ticket is about, and not a list of things that it might be about."""
    example = f"Thank you for writing to us about {case.facts.problem.about}."
    return Point("problem", lambda text: names_problem(text, case), example, "essential")


def figure(case: Case) -> Point:
    """Repeats the amount, people or days of a case that has one, and gives no other that the customer did not."""
    measure, value = case.facts.problem.measure, case.facts.figure
    assert measure is not None

    def met(text: str) -> bool:
        text = _TIME.sub("", without(REPLIES["asides"]["figure"], text))
        offered = {float(match[1] or match[2]) for match in _FIGURES[measure].finditer(text)}
        known = {*_numbers(told(case)), value, REFUND_LIMIT}
        return value in _numbers(text) and offered <= known and len(_numbers(text) - known) <= 2

    return Point("figure", met, REPLIES["figure_examples"][measure].format(amount=money(value), count=int(value)))


def _numbers(text: str) -> set[float]:
    return {float(each) for each in re.findall(r"(?<![^ ])[0-9]+(?:\.[0-9]+)?(?= )", text)}


def deadline(urgency: Urgency) -> Point:
    """Gives this urgency's time to the next update, and not that of another."""

    def met(text: str) -> bool:
        # A time that the bank will take, in a sentence of its own, is no second time for our update.
        updates = " . ".join(each for each in text.split(" . ") if says(REPLIES["update"], each))
        offered = _deadlines(updates) or _deadlines(text)
        return offered == {HOURS[urgency]} and not says(REPLIES["time_range"], text)

    hours = HOURS[urgency]
    return Point("deadline", met, f"You will hear from us within {hours} hour{'s' * (hours > 1)}.")


def _deadlines(text: str) -> set[float]:
    return {_hours(match) for match in _TIME.finditer(text)} & {*HOURS.values()}


def _hours(match: re.Match[str]) -> float:
    count = float(match["count"]) if match["count"][0] in digits else 1
    return count * {"m": 1, "h": 60, "d": 1440}[match["unit"][0]] / 60


def _one_of(name: str, table: str, right: Collection[str], spare: int = 1) -> Point:
    """Says one of the `right` entries of a table of replies.toml, and at most `spare` of the others outright.

    One more may be there in loose words, such as "look into", or two beside a right one that is said outright.
    """
    entries = REPLIES[table]
    fitting = {*right, *(other for key in right for other in entries[key].get("goes_with", ()))}

    def met(text: str) -> bool:
        text = without(REPLIES["asides"]["thanks"], text)
        said = [key for key, each in entries.items() if says(each["says"], text)]
        others = [key for key in said if key not in fitting]
        outright = sum(says(entries[key]["stands_out"], text) for key in others)
        most = 2 if spare or any(says(entries[key]["stands_out"], text) for key in right) else 1
        return any(key in right for key in said) and outright <= spare and len(others) <= most

    return Point(name, met, " ".join(entries[key]["example"] for key in right))


def next_step(remedy: Remedy) -> Point:
    return _one_of("next step", "remedies", [remedy], spare=0)


def question(missing: Measure) -> Point:
    """Asks for the missing figure."""
    return _one_of("question", "questions", [missing])


def reason(grounds: Collection[Ground]) -> Point:
    """Gives a ground for escalating that holds."""
    return _one_of("reason", "grounds", grounds)


def escalation(escalated: bool, *, for_manager: bool = True) -> Point:
    """Says that the ticket is escalated if it is, and does not if it is not.

    Only of a ticket that may be `for_manager` is "passed to a manager" no such claim.
    """

    def said(wording: str, text: str) -> bool:
        return says(REPLIES[wording], without(REPLIES["asides"]["escalation"], text))

    if escalated:
        return Point("escalation", lambda text: said("escalated", text), REPLIES["escalated_example"])
    claim = "claims_escalated" if for_manager else "escalated"
    return Point("no false escalation", lambda text: not said(claim, text), "", "lapse")
