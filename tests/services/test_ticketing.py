from random import Random

import pytest

from opsgym.envs.tickets.ticket_generator import draw_case
from opsgym_services import ticketing
from opsgym_services.records import Customer
from opsgym_services.tool import ToolError

TICKET = draw_case(Random(0), "train").ticket
CALLS = {
    "classify_ticket": {"urgency": " High."},
    "route_ticket": {"department": "BILLING"},
    "escalate_ticket": {"escalate_reason": "A legal threat."},
    "request_information": {"customer_says": "It is $20."},
    "draft_response": {"message": "We will refund it."},
    "resolve_ticket": {},
}


def run(name, ticket, **changes):
    """Through JSON both ways, as in a deployment."""
    tool = getattr(ticketing, name)
    sent = tool.input(ticket=ticket, **CALLS[name] | changes).model_dump_json()
    result = tool(**vars(tool.input.model_validate_json(sent))).run()
    return result if isinstance(result, ToolError) else tool.output.validate_json(result.model_dump_json())


def test_each_decision_is_recorded_and_then_final():
    ticket = TICKET
    for name in CALLS:
        ticket = run(name, ticket)
        assert "already" in str(run(name, ticket))
    assert ticket == TICKET.replace(
        urgency="high",
        department="billing",
        escalation_reason="A legal threat.",
        follow_up="It is $20.",
        reply="We will refund it.",
        status="resolved",
    )


@pytest.mark.parametrize("name", CALLS)
def test_a_resolved_ticket_cannot_change(name):
    assert "already resolved" in str(run(name, TICKET.replace(status="resolved")))


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("classify_ticket", {"urgency": "high or critical"}, "Choose one of low, medium, high, critical"),
        ("route_ticket", {"department": ""}, "The department is missing"),
        ("resolve_ticket", {}, "without an urgency and a department and a reply"),
    ],
)
def test_a_refusal_names_its_cause(name, changes, cause):
    result = run(name, TICKET, **changes)
    assert isinstance(result, ToolError) and cause in str(result)


def test_a_customer_with_nothing_to_add_says_so():
    assert ticketing.request_information(ticket=TICKET, customer_says=None).run().follow_up == "I have nothing to add."


def test_the_fields_that_a_desk_does_not_use_take_no_room():
    assert list(Customer(customer_id="CUS-1").model_dump()) == ["customer_id", "refunded", "messages"]
