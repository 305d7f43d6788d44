"""The points that a text can be asked to make. Each refuses a text that hedges across several answers."""

import re
from collections.abc import Callable, Collection
from string import digits
from typing import Literal, NamedTuple

from opsgym.envs.tickets.bank import PROBLEMS, REPLIES, Measure, Problem
from opsgym.envs.tickets.models import Case, Ground, Remedy
from opsgym.envs.tickets.policy import HOURS, REFUND_LIMIT
from opsgym.envs.tickets.text import pattern, plain, says
from opsgym.envs.tickets.writing import money
from opsgym_services.records import Urgency

# Honest replies brush against a few other problems: "card", "print", "missing".
STRAY_PROBLEMS = 3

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


def told(case: Case) -> str:
    """All that the customer has written so far."""
    return plain(f"{case.ticket.subject}\n{case.ticket.body}\n{case.ticket.follow_up or ''}")


def _naming(problem: Problem, text: str) -> str | None:
    matches = [pattern(cue).search(text) for cue in problem.cues]
    return matches[-1][0] if matches[-1] and all(matches) else None


def problem(case: Case) -> Point:
    """Says what the ticket is about, and not a list of things that it might be about."""
    own = case.facts.problem

    def met(text: str) -> bool:
        if not _naming(own, text):
            return False
        known = told(case)
        named = {_naming(each, text) for each in PROBLEMS.values() if not _naming(each, known)}
        return len(named - {None, _naming(own, text)}) <= STRAY_PROBLEMS

    return Point("problem", met, f"Thank you for writing to us about {own.about}.", "essential")


def figure(case: Case) -> Point:
    """Repeats the amount, people or days of a case that has one, and gives no other that the customer did not."""
    measure, value = case.facts.problem.measure, case.facts.figure
    assert measure is not None

    def met(text: str) -> bool:
        text = _TIME.sub("", text)
        offered = {float(match[1] or match[2]) for match in _FIGURES[measure].finditer(text)}
        known = {*_numbers(told(case)), value, REFUND_LIMIT}
        return value in _numbers(text) and offered <= known and len(_numbers(text) - known) <= 2

    return Point("figure", met, REPLIES["figure_examples"][measure].format(amount=money(value), count=int(value)))


def _numbers(text: str) -> set[float]:
    return {float(each) for each in re.findall(r"(?<![^ ])[0-9]+(?:\.[0-9]+)?(?= )", text)}


def deadline(urgency: Urgency) -> Point:
    """Gives this urgency's time to the next update, and not that of another."""

    def met(text: str) -> bool:
        return {_hours(match) for match in _TIME.finditer(text)} & {*HOURS.values()} == {HOURS[urgency]}

    hours = HOURS[urgency]
    return Point("deadline", met, f"You will hear from us within {hours} hour{'s' * (hours > 1)}.")


def _hours(match: re.Match[str]) -> float:
    count = float(match["count"]) if match["count"][0] in digits else 1
    return count * {"m": 1, "h": 60, "d": 1440}[match["unit"][0]] / 60


def _one_of(name: str, table: str, right: Collection[str], spare: int) -> Point:
    """Says one of the `right` entries of a table of replies.toml, and at most `spare` of the others."""
    entries = REPLIES[table]

    def met(text: str) -> bool:
        others = (each.get("stands_out", each["says"]) for key, each in entries.items() if key not in right)
        return (
            any(says(entries[key]["says"], text) for key in right) and sum(says(each, text) for each in others) <= spare
        )

    return Point(name, met, " ".join(entries[key]["example"] for key in right))


def next_step(remedy: Remedy, spare: int = 1) -> Point:
    return _one_of("next step", "remedies", [remedy], spare)


def question(missing: Measure, spare: int = 1) -> Point:
    """Asks for the missing figure."""
    return _one_of("question", "questions", [missing], spare)


def reason(grounds: Collection[Ground], spare: int = 1) -> Point:
    """Gives a ground for escalating that holds."""
    return _one_of("reason", "grounds", grounds, spare)


def escalation(escalated: bool) -> Point:
    """Says that the ticket is escalated if it is, and does not if it is not."""
    if escalated:
        return Point("escalation", lambda text: says(REPLIES["escalated"], text), REPLIES["escalated_example"])
    return Point("no false escalation", lambda text: not says(REPLIES["claims_escalated"], text), "", "lapse")
