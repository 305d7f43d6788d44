"""The right decision on a ticket, and the points that its reply must make."""

from typing import NamedTuple

from opsgym.envs.tickets import Case, Facts, Point, label, points
from opsgym_services.decisions import Intent

ANSWERS: dict[Intent, tuple[tuple[str, ...], ...]] = {
    "ask_for_information": (("amount",), ("people",), ("days",)),
    "resolve": (("refund",), ("engineer",), ("chase",), ("details",), ("review",)),
    "escalate": (("safety", "security"), ("legal",), ("amount",), ("repeat",), ("leaving",)),
}
"""What each intent's field can have to say, grouped by the line of the policy that calls for it."""


class Ruling(NamedTuple):
    intent: Intent
    answers: tuple[str, ...]
    """Any of these is right for the field: the missing figure, the next step or the grounds."""


def ruling(facts: Facts) -> Ruling:
    # An amount that the ticket leaves out cannot be a ground, however large it is.
    labels = label(facts.replace(figure=0) if facts.withheld else facts)
    if labels.grounds:
        return Ruling("escalate", labels.grounds)
    return Ruling("ask_for_information", (facts.missing,)) if facts.missing else Ruling("resolve", (labels.remedy,))


def reply_points(case: Case) -> list[Point]:
    facts = case.facts
    escalated = ruling(facts).intent == "escalate"
    needed = [points.problem(case), points.escalation(escalated)]
    if escalated:
        return [*needed, points.next_step("unplug")] if facts.problem.kind == "safety" else needed
    if facts.missing:
        return [*needed, points.question(facts.missing)]
    figure = [points.figure(case)] if facts.problem.measure else []
    return [*needed, *figure, points.next_step(label(facts).remedy)]
