"""The ticketing call that each action makes, or the reason that the desk refuses it."""

from opsgym.envs.tickets import read_fields, render
from opsgym.envs.triage.models import REPLY_FIELDS, Action, Setup, State
from opsgym_services import ticketing
from opsgym_services.tool import ToolCall, ToolError


def service_call(env: Setup, state: State, action: Action) -> ToolCall | None:
    call = call_or_refusal(state, action)
    return call if isinstance(call, ToolCall) else None


def call_or_refusal(state: State, action: Action) -> ToolCall | ToolError:
    actions, case = state.job.actions, state.queue[0]
    if action.name not in actions:
        return ToolError(f"This task has no action {action.action_type[:40]!r}. Choose one of {', '.join(actions)}.")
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
            try:
                fields = read_fields(action, REPLY_FIELDS)
            except ToolError as refusal:
                return refusal
            return ticketing.draft_response(ticket=ticket, message=render(fields, action.response_draft))
        case _:
            return ticketing.resolve_ticket(ticket=ticket)
