"""The ticketing service: deciding a ticket in one go."""

import re
from typing import Literal

from opsgym_services.records import Record, Ticket
from opsgym_services.tool import Refusal, tool

Intent = Literal["ask_for_information", "resolve", "escalate"]
FIELDS: dict[Intent, tuple[str, ...]] = {
    "ask_for_information": ("missing",),
    "resolve": ("next_step", "figure"),
    "escalate": ("ground",),
}
"""The typed fields of each intent."""


class Decision(Record):
    ticket: Ticket
    intent: Intent


def read_intent(given: str) -> Intent:
    known = next((each for each in FIELDS if each.split("_") == re.findall("[a-z]+", given.lower())), None)
    if known is None:
        raise Refusal(f"There is no intent {given[:40]!r}. Give one of {', '.join(FIELDS)}.")
    return known


@tool("ticketing")
def decide_ticket(*, ticket: Ticket, intent: Intent, message: str, ground: str | None) -> Decision:
    """Sends `message` to the customer. `ground` is why the ticket is escalated, if it is."""
    status = "resolved" if intent == "resolve" else ticket.status
    return Decision(ticket=ticket.replace(reply=message, status=status, escalation_reason=ground), intent=intent)
