"""The ticketing service: support tickets. Each decision on a ticket is made once."""

from typing import TypeVar, get_args

from opsgym_services.records import Department, Ticket, Urgency
from opsgym_services.tool import Refusal, tool

ChoiceT = TypeVar("ChoiceT", bound=str)


def _require_open(ticket: Ticket, earlier: str | None = None, done: str = "") -> None:
    if ticket.status == "resolved":
        raise Refusal(f"{ticket.ticket_id} is already resolved.")
    if earlier is not None:
        raise Refusal(f"{ticket.ticket_id} {done}, and that is final.")


def choice(name: str, given: str, choices: tuple[ChoiceT, ...]) -> ChoiceT:
    """Case, padding and a full stop do not matter."""
    for each in choices:
        if given.lower().strip().strip(" .") == each:
            return each
    problem = f"There is no {name} {given[:40]!r}" if given else f"The {name} is missing"
    raise Refusal(f"{problem}. Choose one of {', '.join(choices)}.")


@tool("ticketing")
def classify_ticket(*, ticket: Ticket, urgency: str) -> Ticket:
    _require_open(ticket, ticket.urgency, "is already classified")
    return ticket.replace(urgency=choice("urgency", urgency, get_args(Urgency)))


@tool("ticketing")
def route_ticket(*, ticket: Ticket, department: str) -> Ticket:
    _require_open(ticket, ticket.department, "is already routed")
    return ticket.replace(department=choice("department", department, get_args(Department)))


@tool("ticketing")
def escalate_ticket(*, ticket: Ticket, escalate_reason: str) -> Ticket:
    _require_open(ticket, ticket.escalation_reason, "is already escalated")
    return ticket.replace(escalation_reason=escalate_reason)


@tool("ticketing")
def draft_response(*, ticket: Ticket, message: str) -> Ticket:
    _require_open(ticket, ticket.reply, "already has its reply")
    return ticket.replace(reply=message)


@tool("ticketing")
def request_information(*, ticket: Ticket, customer_says: str | None) -> Ticket:
    """Put the customer's answer on the ticket. `customer_says` is None if they have nothing to add."""
    _require_open(ticket, ticket.follow_up, "already has the customer's answer")
    return ticket.replace(follow_up=customer_says or "I have nothing to add.")


@tool("ticketing")
def resolve_ticket(*, ticket: Ticket) -> Ticket:
    _require_open(ticket)
    needs = {"an urgency": ticket.urgency, "a department": ticket.department, "a reply": ticket.reply}
    if lacking := [name for name, value in needs.items() if value is None]:
        raise Refusal(f"{ticket.ticket_id} cannot be resolved without {' and '.join(lacking)}.")
    return ticket.replace(status="resolved")
