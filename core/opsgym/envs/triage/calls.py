"""The ticketing call that each action makes."""

from opsgym.envs.triage.models import Action, Setup, State
from opsgym_services import ticketing
from opsgym_services.tool import ToolCall


def service_call(env: Setup, state: State, action: Action) -> ToolCall | None:
    if action.name not in state.job.actions:
        return None
    case = state.queue[0]
    ticket = case.ticket
    match action.name:
        case "request_info":
            return ticketing.request_information(ticket=ticket, customer_says=case.follow_up)
        case "classify":
            return ticketing.classify_ticket(ticket=ticket, urgency=action.urgency or "")
        case "route":
            return ticketing.route_ticket(ticket=ticket, department=action.department or "")
        case "escalate":
            return ticketing.escalate_ticket(ticket=ticket, escalate_reason=action.escalate_reason or "")
        case "draft_response":
            return ticketing.draft_response(ticket=ticket, response_draft=action.response_draft or "")
        case _:
            return ticketing.resolve_ticket(ticket=ticket)
