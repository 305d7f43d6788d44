"""From an action to the service call that it needs, or to the reason that the desk refuses it."""

from opsgym.envs.office.models import Action, Inbox, Queue, Setup, State, Table
from opsgym.envs.tickets import read_fields, render
from opsgym_services import crm, ticketing
from opsgym_services.tool import ToolCall, ToolError, same_id

_WORK = {"email_triage": "triage_email", "data_cleaning": "correct_cell", "support_escalation": "support_decision"}


def service_call(env: Setup, state: State, action: Action) -> ToolCall | None:
    call = call_or_refusal(state, action)
    return call if isinstance(call, ToolCall) else None


def call_or_refusal(state: State, action: Action) -> ToolCall | ToolError | None:
    """The call, carrying only the record that it is about; or why there is none. An idle action gives None."""
    if action.type in ("request_status", "noop"):
        return None
    try:
        match state.work, action.type:
            case Inbox() as inbox, "triage_email":
                return _triage(inbox, action)
            case Table() as table, "correct_cell":
                return _correct(state, table, action)
            case Queue() as queue, "support_decision":
                return _decide(queue, action)
            case work, _:
                return ToolError(f"{action.type} is not part of {work.job}. Use {_WORK[work.job]}.")
    except ToolError as refusal:
        return refusal


def _position(kind: str, given: str, ids: list[str]) -> int:
    for index, each in enumerate(ids):
        if same_id(given, each):
            return index
    raise ToolError(f"There is no {kind} {given[:40]!r}. The ids are {', '.join(ids)}.")


def _triage(inbox: Inbox, action: Action) -> ToolCall:
    if action.email_id is None or action.category is None or action.priority is None:
        raise ToolError("triage_email needs email_id, category and priority.")
    email = inbox.emails[_position("mail", action.email_id, [each.email_id for each in inbox.emails])]
    filed = inbox.triaged.get(email.email_id)
    return ticketing.triage_email(email=email, filed=filed, category=action.category, priority=action.priority)


def _correct(state: State, table: Table, action: Action) -> ToolCall:
    if action.row_id is None or action.column is None or action.value is None:
        raise ToolError("correct_cell needs row_id, column and value.")
    row = table.rows[_position("row", action.row_id, [each.row_id for each in table.rows])]
    if (cell := f"{row.row_id}.{action.column.strip().lower()}") in state.marks:
        raise ToolError(f"{cell} already has an answer, and the first answer counts.")
    return crm.correct_cell(row=row, column=action.column, value=action.value)


def _decide(queue: Queue, action: Action) -> ToolCall:
    if action.ticket_id is None or action.intent is None:
        raise ToolError("support_decision needs ticket_id, intent and the intent's fields.")
    tickets = [each.ticket for each in queue.cases]
    ticket = tickets[_position("ticket", action.ticket_id, [each.ticket_id for each in tickets])]
    if ticket.ticket_id in queue.handled:
        raise ToolError(f"{ticket.ticket_id} is already decided, and the first answer counts.")
    intent = ticketing.read_intent(action.intent)
    fields = read_fields(action, ticketing.FIELDS[intent])
    message = render(fields, action.reply)
    return ticketing.decide_ticket(ticket=ticket, intent=intent, message=message, ground=fields.ground)
