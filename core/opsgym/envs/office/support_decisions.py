"""For `support_escalation`: the right decision on a ticket."""

from typing import NamedTuple

from opsgym.envs.tickets.models import Facts
from opsgym.envs.tickets.support_policy import label
from opsgym_services.ticketing import Intent

ANSWERS: dict[Intent, tuple[tuple[str, ...], ...]] = {
    "ask_for_information": (("amount",), ("people",), ("days",)),
    "resolve": (("refund",), ("engineer",), ("chase",), ("details",), ("review",)),
    "escalate": (("safety", "security"), ("legal",), ("amount",), ("repeat",), ("leaving",)),
}
"""The possible values of each intent's first field, grouped by the line of the policy that requires them."""


class RightDecision(NamedTuple):
    intent: Intent
    answers: tuple[str, ...]
    """The missing figure, the next step, or every ground that holds."""


def right_decision(facts: Facts) -> RightDecision:
    # An amount that the ticket leaves out is not a ground for escalation, however large it is.
    labels = label(facts.replace(figure=0) if facts.withheld else facts)
    if labels.grounds:
        return RightDecision("escalate", labels.grounds)
    if facts.missing:
        return RightDecision("ask_for_information", (facts.missing,))
    return RightDecision("resolve", (labels.remedy,))


def right_values(facts: Facts) -> dict[str, tuple[str | float, ...]]:
    """The accepted values of each typed field of the right intent."""
    intent, answers = right_decision(facts)
    if intent == "escalate":  # only the message for safety tells the customer to stop using the device
        return {"ground": ("safety",) if "safety" in answers else answers}
    return {"next_step": answers, "figure": (facts.figure,)} if intent == "resolve" else {"missing": answers}
