"""What each accepted answer does to the work, and what it is worth."""

from typing import Any, NamedTuple

from opsgym.envs.office.config import OfficeConfig
from opsgym.envs.office.models import Inbox, Queue, State, Table, Work
from opsgym.envs.office.support.decisions import reply_points, ruling
from opsgym.envs.office.support.fields import giving
from opsgym.envs.tickets import check_reply
from opsgym_services.cells import Correction
from opsgym_services.decisions import FIELDS, Decision
from opsgym_services.mail import Triaged


class Marked(NamedTuple):
    """An item's first answer. The feedback may give the right one away, since the item is now closed."""

    work: Work
    item: str
    parts: dict[str, float]
    feedback: str


def mark(config: OfficeConfig, state: State, result: Any) -> Marked:
    match state.work:
        case Inbox() as inbox:
            return _mark_email(config, inbox, result)
        case Table() as table:
            return _mark_cell(table, result)
        case Queue() as queue:
            return _mark_ticket(config, queue, result)


def _mark_email(config: OfficeConfig, inbox: Inbox, result: Triaged) -> Marked:
    item, given = result.email_id, result.filing
    right = inbox.answers[item]
    parts = {
        "category": config.category_weight * (given.category == right.category),
        "priority": (1 - config.category_weight) * (given.priority == right.priority),
    }
    verdict = "That is right." if given == right else f"It should be {right.category}, priority {right.priority}."
    feedback = f"{item} is filed as {given.category}, priority {given.priority}. {verdict}"
    return Marked(inbox.replace(triaged=inbox.triaged | {item: given}), item, parts, feedback)


def _mark_cell(table: Table, result: Correction) -> Marked:
    row, item = result.row, f"{result.row.row_id}.{result.column}"
    after = table.replace(rows=tuple(row if each.row_id == row.row_id else each for each in table.rows))
    if item not in table.answers:
        if after == table:
            return Marked(after, item, {}, f"{item} was already clean.")
        return Marked(after, item, {"spoilt": -1}, f"{item} was clean, and is now spoilt.")
    if getattr(row, result.column) == table.answers[item]:
        return Marked(after, item, {"mended": 1}, f"{item} is mended.")
    return Marked(after, item, {}, f"{item} is still wrong. It should be {table.answers[item]}")


def _mark_ticket(config: OfficeConfig, queue: Queue, result: Decision) -> Marked:
    item = result.ticket.ticket_id
    after = queue.replace(handled=queue.handled | {item: result.intent})
    if result.intent != queue.answers[item]:
        return Marked(after, item, {}, f"{item} called for {queue.answers[item]}, not {result.intent}.")

    case = next(each for each in queue.cases if each.ticket.ticket_id == item)
    point, name = giving(*ruling(case.facts)), FIELDS[result.intent]
    parts, feedback = {"intent": config.intent_weight}, f"{result.intent} is right for {item}."
    field = check_reply(result.note, case, [point], prose=False)
    if not field.credit:
        fault = field.void or f"does not give one clear, right answer, such as {point.example!r}"
        return Marked(after, item, parts, f"{feedback} Its {name} {fault}. So the reply earns nothing.")
    reply = check_reply(result.ticket.reply or "", case, reply_points(case))
    parts["reply"] = (1 - config.intent_weight) * reply.credit
    return Marked(after, item, parts, f"{feedback} Its {name} fits, and the reply {reply}.")
