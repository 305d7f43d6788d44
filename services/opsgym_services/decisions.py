"""The ticketing service: deciding a ticket in one go."""

import re
from typing import Literal

from opsgym_services.records import Record, Ticket
from opsgym_services.tool import Refusal, tool

Intent = Literal["ask_for_information", "resolve", "escalate"]
FIELDS: dict[Intent, str] = {
    "ask_for_information": "requested_info",
    "resolve": "resolution_steps",
    "escalate": "escalation_reason",
}
"""The note that each intent must come with."""


class Decision(Record):
    ticket: Ticket
    intent: Intent
    note: str


@tool("ticketing")
def decide_ticket(*, ticket: Ticket, intent: str, reply: str, notes: dict[str, str]) -> Decision:
    """`notes` goes by field name. Those of the other intents are ignored."""
    known = next((each for each in FIELDS if each.split("_") == re.findall("[a-z]+", intent.lower())), None)
    if known is None:
        raise Refusal(f"There is no intent {intent[:40]!r}. Give one of {', '.join(FIELDS)}.")
    note = notes.get(FIELDS[known], "").strip()
    if not note or not reply.strip():
        raise Refusal(f"To {known.replace('_', ' ')}, give both a reply and {FIELDS[known]}.")
    decided = ticket.replace(
        reply=reply,
        status="resolved" if known == "resolve" else ticket.status,
        escalation_reason=note if known == "escalate" else ticket.escalation_reason,
    )
    return Decision(ticket=decided, intent=known, note=note)
