"""The ticketing service: support tickets and the mail in a shared inbox. Each decision on a ticket is made once."""

import re
from typing import Literal, TypeVar, get_args

from opsgym_services.records import Department, Record, Ticket, Urgency
from opsgym_services.tool import Hidden, ToolError, tool

ChoiceT = TypeVar("ChoiceT", bound=str)


def _require_open(ticket: Ticket, earlier: str | None = None, done: str = "") -> None:
    if ticket.status == "resolved":
        raise ToolError(f"{ticket.ticket_id} is already resolved.")
    if earlier is not None:
        raise ToolError(f"{ticket.ticket_id} {done}, and that is final.")


def choice(name: str, given: str, choices: tuple[ChoiceT, ...]) -> ChoiceT:
    """The choice that `given` names, ignoring case, padding and a full stop."""
    for each in choices:
        if given.lower().strip().strip(" .") == each:
            return each
    problem = f"There is no {name} {given[:40]!r}" if given else f"The {name} is missing"
    raise ToolError(f"{problem}. Choose one of {', '.join(choices)}.")


@tool("ticketing", quick=True)
def classify_ticket(*, ticket: Hidden[Ticket], urgency: str) -> Ticket:
    _require_open(ticket, ticket.urgency, "is already classified")
    return ticket.replace(urgency=choice("urgency", urgency, get_args(Urgency)))


@tool("ticketing", quick=True)
def route_ticket(*, ticket: Hidden[Ticket], department: str) -> Ticket:
    _require_open(ticket, ticket.department, "is already routed")
    return ticket.replace(department=choice("department", department, get_args(Department)))


@tool("ticketing", quick=True)
def escalate_ticket(*, ticket: Hidden[Ticket], escalate_reason: str) -> Ticket:
    _require_open(ticket, ticket.escalation_reason, "is already escalated")
    return ticket.replace(escalation_reason=escalate_reason)


@tool("ticketing", quick=True)
def draft_response(*, ticket: Hidden[Ticket], message: str) -> Ticket:
    _require_open(ticket, ticket.reply, "already has its reply")
    return ticket.replace(reply=message)


@tool("ticketing", quick=True)
def request_information(*, ticket: Hidden[Ticket], customer_says: Hidden[str | None]) -> Ticket:
    """Put the customer's answer on the ticket. `customer_says` is None if they have nothing to add."""
    _require_open(ticket, ticket.follow_up, "already has the customer's answer")
    return ticket.replace(follow_up=customer_says or "I have nothing to add.")


@tool("ticketing", quick=True)
def resolve_ticket(*, ticket: Hidden[Ticket]) -> Ticket:
    _require_open(ticket)
    needs = {"an urgency": ticket.urgency, "a department": ticket.department, "a reply": ticket.reply}
    if lacking := [name for name, value in needs.items() if value is None]:
        raise ToolError(f"{ticket.ticket_id} cannot be resolved without {' and '.join(lacking)}.")
    return ticket.replace(status="resolved")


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
    if (known := "_".join(re.findall("[a-z]+", given.lower()))) not in FIELDS:
        raise ToolError(f"There is no intent {given[:40]!r}. Give one of {', '.join(FIELDS)}.")
    return known


@tool("ticketing", quick=True)
def decide_ticket(*, ticket: Hidden[Ticket], intent: Intent, message: str, ground: str | None) -> Decision:
    """Sends `message` to the customer. `ground` is why the ticket is escalated, if it is."""
    status = "resolved" if intent == "resolve" else ticket.status
    return Decision(ticket=ticket.replace(reply=message, status=status, escalation_reason=ground), intent=intent)


Category = Literal["billing", "technical", "spam", "other"]
CATEGORIES: tuple[Category, ...] = get_args(Category)
PRIORITIES = range(6)


class Email(Record):
    email_id: str
    sender: str
    received: str
    subject: str
    body: str


class Filing(Record):
    """The category and priority that an email was given."""

    category: Category
    priority: int


class Triaged(Record):
    email_id: str
    filing: Filing


@tool("ticketing", quick=True)
def triage_email(*, email: Hidden[Email], filed: Hidden[Filing | None], category: str, priority: int) -> Triaged:
    if filed:
        raise ToolError(f"{email.email_id} is already triaged, and the first answer counts.")
    folder = next((each for each in CATEGORIES if each == category.strip(" \t\n.").lower()), None)
    if folder is None:
        raise ToolError(f"There is no category {category[:40]!r}. Give one of {', '.join(CATEGORIES)}.")
    if priority not in PRIORITIES:
        raise ToolError(f"The priority must be from {PRIORITIES[0]} to {PRIORITIES[-1]}.")
    return Triaged(email_id=email.email_id, filing=Filing(category=folder, priority=priority))
