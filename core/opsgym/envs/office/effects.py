"""What each accepted answer does to the work, and what it is worth."""

from collections import defaultdict
from typing import Any, NamedTuple

from opsgym.envs.office.config import OfficeConfig
from opsgym.envs.office.models import Action, Inbox, Queue, State, Table, Work
from opsgym.envs.office.support.decisions import right_values
from opsgym.envs.tickets import field_faults, note_faults, read_fields
from opsgym.types import Json
from opsgym_services.crm import Correction
from opsgym_services.ticketing import FIELDS, Decision, Intent, Triaged


class Marked(NamedTuple):
    """An item's first answer. The feedback may give the right one away, since the item is now closed."""

    work: Work
    item: str
    parts: dict[str, float]
    losses: dict[str, float]
    feedback: str
    tool_result: Json | None = None


def mark(config: OfficeConfig, state: State, action: Action, result: Any) -> Marked:
    match state.work:
        case Inbox() as inbox:
            return _mark_email(config, inbox, result)
        case Table() as table:
            return _mark_cell(table, result)
        case Queue() as queue:
            return _mark_ticket(config, queue, action, result)


def _mark_email(config: OfficeConfig, inbox: Inbox, result: Triaged) -> Marked:
    item, given = result.email_id, result.filing
    right = inbox.answers[item]
    worth = {"category": config.category_weight, "priority": 1 - config.category_weight}
    codes = {
        "category": "wrong_category",
        "priority": "priority_too_low" if given.priority < right.priority else "priority_too_high",
    }
    if (given.category == "spam") != (right.category == "spam"):  # spam has priority 0, so this explains both
        codes = dict.fromkeys(codes, "spam_missed" if right.category == "spam" else "real_mail_as_spam")
    parts, losses = {}, defaultdict[str, float](float)
    for part, share in worth.items():
        if getattr(given, part) == getattr(right, part):
            parts[part] = share
        else:
            losses[codes[part]] += share
    verdict = "That is right." if given == right else f"It should be {right.category}, priority {right.priority}."
    feedback = f"{item} is filed as {given.category}, priority {given.priority}. {verdict}"
    return Marked(inbox.replace(triaged=inbox.triaged | {item: given}), item, parts, losses, feedback)


def _mark_cell(table: Table, result: Correction) -> Marked:
    row, item = result.row, f"{result.row.row_id}.{result.column}"
    after = table.replace(rows=tuple(row if each.row_id == row.row_id else each for each in table.rows))
    if item not in table.answers:
        if after == table:
            return Marked(after, item, {}, {}, f"{item} was already clean.")
        return Marked(after, item, {"spoilt": -1}, {"clean_cell_spoilt": 1}, f"{item} was clean, and is now spoilt.")
    if getattr(row, result.column) == table.answers[item]:
        return Marked(after, item, {"mended": 1}, {}, f"{item} is mended.")
    feedback = f"{item} is still wrong. It should be {table.answers[item]}"
    return Marked(after, item, {}, {f"wrong_{result.column}": 1}, feedback)


def _mark_ticket(config: OfficeConfig, queue: Queue, action: Action, result: Decision) -> Marked:
    item, intent, sent = result.ticket.ticket_id, result.intent, {"message": result.ticket.reply}
    after, right = queue.replace(handled=queue.handled | {item: intent}), queue.answers[item]
    if intent != right:
        feedback = f"{item} called for {right}, not {intent}."
        return Marked(after, item, {}, {_wrong_intent(intent, right): 1}, feedback, sent)

    case = next(each for each in queue.cases if each.ticket.ticket_id == item)
    fields = read_fields(action, FIELDS[intent])
    faults = field_faults(fields, right_values(case.facts)) + note_faults(case, action.notes, fields)
    parts, reply, feedback = (
        {"intent": config.intent_weight},
        1 - config.intent_weight,
        f"{intent} is right for {item}.",
    )
    if not faults:
        return Marked(after, item, parts | {"reply": reply}, {}, f"{feedback} The reply is right.", sent)
    feedback = " ".join((feedback, "The reply earns nothing.", *(each.feedback for each in faults)))
    return Marked(after, item, parts, {faults[0].code: reply}, feedback, sent)


def _wrong_intent(given: Intent, right: Intent) -> str:
    if "escalate" in (given, right):
        return "missed_escalation" if right == "escalate" else "needless_escalation"
    return "needless_question" if right == "resolve" else "figure_not_requested"
