"""Marks each answer, and grades an episode by the mean credit of its items."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from opsgym import Cause, Grade, Json
from opsgym.envs.office.models import Action, Inbox, Mark, OfficeConfig, Queue, State, Table, Work
from opsgym.envs.office.support_decisions import right_values
from opsgym.envs.tickets.replies import DESK_CAUSES, field_faults, note_faults, read_fields
from opsgym_services.crm import Correction
from opsgym_services.ticketing import FIELDS, Decision, Intent, Triaged

CAUSES = DESK_CAUSES | {
    "spam_missed": "Took spam or phishing for real mail.",
    "real_mail_as_spam": "Filed real mail as spam.",
    "wrong_category": "Filed real mail under the wrong category.",
    "priority_too_low": "Gave a mail a lower priority than the rules do.",
    "priority_too_high": "Gave a mail a higher priority than the rules do.",
    "mail_unanswered": "Ended with mail that was not triaged.",
    "wrong_email": "Gave a dirty email cell the wrong value.",
    "wrong_phone": "Gave a dirty phone cell the wrong value.",
    "wrong_date": "Gave a dirty date cell the wrong value.",
    "clean_cell_spoilt": "Changed a cell that was already clean.",
    "dirty_cell_missed": "Ended with dirty cells that had no answer.",
    "needless_question": "Asked for information on a ticket that left nothing out.",
    "wrong_missing": "Asked the customer for the wrong figure.",
    "wrong_ground": "Escalated a ticket on the wrong ground.",
    "ticket_unanswered": "Ended with tickets that had no answer.",
}

_PARTS = {
    "email_triage": ("category", "priority"),
    "data_cleaning": ("mended", "spoilt"),
    "support_escalation": ("intent", "reply"),
}
_UNANSWERED = {
    "email_triage": "mail_unanswered",
    "data_cleaning": "dirty_cell_missed",
    "support_escalation": "ticket_unanswered",
}


def credit(marks: Iterable[Mark]) -> float:
    """The total credit in items, rounded so that a threshold such as 0.9 can be met exactly."""
    return round(math.fsum(value for mark in marks for value in mark.parts.values()), 9)


def grade(config: OfficeConfig, max_steps: int, state: State) -> Grade:
    items, marks = len(state.work.answers), state.marks.values()
    score = round(max(0.0, credit(marks) / items), 9)
    breakdown = {part: math.fsum(each.parts.get(part, 0) for each in marks) / items for part in _PARTS[state.work.job]}
    causes = _causes(max_steps, state)
    return Grade(score=score, success=score >= config.success_from, breakdown=breakdown, causes=causes)


def _causes(max_steps: int, state: State) -> list[Cause]:
    losses = [(mark.step, code, lost) for mark in state.marks.values() for code, lost in mark.losses.items()]
    # Idle steps are valid but answer no item. They include writes to clean cells.
    idle = state.last_step - state.invalid_steps - (len(state.work.answers) - len(state.pending))
    if state.last_step >= max_steps and state.invalid_steps > idle:
        unanswered = (state.first_invalid_step, "invalid_actions", len(state.pending))
    else:
        unanswered = (None, _UNANSWERED[state.work.job], len(state.pending))
    every = [*losses, unanswered]
    # Spoilt cells can lose more than the table is worth. The score stops at 0, so the losses are scaled to match.
    whole = max(len(state.work.answers), math.fsum(lost for *_, lost in every))
    return [Cause(code=code, step=step, message=CAUSES[code], lost=lost / whole) for step, code, lost in every if lost]


class MarkedAnswer(NamedTuple):
    """The result of an item's first answer. The item is now closed, so the feedback may reveal the right answer."""

    work: Work
    item: str
    parts: dict[str, float]
    losses: dict[str, float]
    feedback: str
    tool_result: Json | None = None


def mark_answer(config: OfficeConfig, state: State, action: Action, result: Any) -> MarkedAnswer:
    match state.work:
        case Inbox() as inbox:
            return _mark_email(config, inbox, result)
        case Table() as table:
            return _mark_cell(table, result)
        case Queue() as queue:
            return _mark_ticket(config, queue, action, result)


def _mark_email(config: OfficeConfig, inbox: Inbox, result: Triaged) -> MarkedAnswer:
    item, given = result.email_id, result.filing
    right = inbox.answers[item]
    worth = {"category": config.category_weight, "priority": 1 - config.category_weight}
    codes = {
        "category": "wrong_category",
        "priority": "priority_too_low" if given.priority < right.priority else "priority_too_high",
    }
    if (given.category == "spam") != (right.category == "spam"):  # spam has priority 0, so one cause covers both
        codes = dict.fromkeys(codes, "spam_missed" if right.category == "spam" else "real_mail_as_spam")
    parts, losses = {}, defaultdict[str, float](float)
    for part, share in worth.items():
        if getattr(given, part) == getattr(right, part):
            parts[part] = share
        else:
            losses[codes[part]] += share
    verdict = "That is right." if given == right else f"It should be {right.category}, priority {right.priority}."
    feedback = f"{item} is filed as {given.category}, priority {given.priority}. {verdict}"
    return MarkedAnswer(inbox.replace(triaged=inbox.triaged | {item: given}), item, parts, losses, feedback)


def _mark_cell(table: Table, result: Correction) -> MarkedAnswer:
    row, item = result.row, f"{result.row.row_id}.{result.column}"
    after = table.replace(rows=tuple(row if each.row_id == row.row_id else each for each in table.rows))
    if item not in table.answers:
        if after == table:
            return MarkedAnswer(after, item, {}, {}, f"{item} was already clean.")
        feedback = f"{item} was clean, and is now spoilt."
        return MarkedAnswer(after, item, {"spoilt": -1}, {"clean_cell_spoilt": 1}, feedback)
    if getattr(row, result.column) == table.answers[item]:
        return MarkedAnswer(after, item, {"mended": 1}, {}, f"{item} is mended.")
    feedback = f"{item} is still wrong. It should be {table.answers[item]}"
    return MarkedAnswer(after, item, {}, {f"wrong_{result.column}": 1}, feedback)


def _mark_ticket(config: OfficeConfig, queue: Queue, action: Action, result: Decision) -> MarkedAnswer:
    item, intent, sent = result.ticket.ticket_id, result.intent, {"message": result.ticket.reply}
    after, right = queue.replace(handled=queue.handled | {item: intent}), queue.answers[item]
    if intent != right:
        feedback = f"{item} called for {right}, not {intent}."
        return MarkedAnswer(after, item, {}, {_wrong_intent(intent, right): 1}, feedback, sent)

    case = next(each for each in queue.cases if each.ticket.ticket_id == item)
    fields = read_fields(action, FIELDS[intent])
    faults = field_faults(fields, right_values(case.facts)) + note_faults(case, action.notes, fields)
    parts, reply = {"intent": config.intent_weight}, 1 - config.intent_weight
    feedback = f"{intent} is right for {item}."
    if not faults:
        return MarkedAnswer(after, item, parts | {"reply": reply}, {}, f"{feedback} The reply is right.", sent)
    feedback = " ".join((feedback, "The reply earns nothing.", *(each.feedback for each in faults)))
    return MarkedAnswer(after, item, parts, {faults[0].code: reply}, feedback, sent)


def _wrong_intent(given: Intent, right: Intent) -> str:
    if "escalate" in (given, right):
        return "missed_escalation" if right == "escalate" else "needless_escalation"
    return "needless_question" if right == "resolve" else "figure_not_requested"
