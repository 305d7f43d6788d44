"""What each answer is worth, and the score that the answers add up to."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from opsgym.envs.office.config import OfficeConfig
from opsgym.envs.office.models import Inbox, State, Table, Work
from opsgym.types import Grade
from opsgym_services.cells import Correction
from opsgym_services.mail import Triaged

_PARTS = {"email_triage": ("category", "priority"), "data_cleaning": ("mended", "spoilt")}


class Marked(NamedTuple):
    """An item's first answer. The feedback may give the right one away, since the item is now closed."""

    work: Work
    item: str
    parts: dict[str, float]
    feedback: str


def mark_email(config: OfficeConfig, inbox: Inbox, result: Triaged) -> Marked:
    item, given = result.email_id, result.filing
    right = inbox.answers[item]
    parts = {
        "category": config.category_weight * (given.category == right.category),
        "priority": (1 - config.category_weight) * (given.priority == right.priority),
    }
    verdict = "That is right." if given == right else f"It should be {right.category}, priority {right.priority}."
    feedback = f"{item} is filed as {given.category}, priority {given.priority}. {verdict}"
    return Marked(inbox.replace(triaged=inbox.triaged | {item: given}), item, parts, feedback)


def mark_cell(table: Table, result: Correction) -> Marked:
    row, item = result.row, f"{result.row.row_id}.{result.column}"
    after = table.replace(rows=tuple(row if each.row_id == row.row_id else each for each in table.rows))
    if item not in table.answers:
        if after == table:
            return Marked(after, item, {}, f"{item} was already clean.")
        return Marked(after, item, {"spoilt": -1}, f"{item} was clean, and is now spoilt.")
    if getattr(row, result.column) == table.answers[item]:
        return Marked(after, item, {"mended": 1}, f"{item} is mended.")
    return Marked(after, item, {}, f"{item} is still wrong. It should be {table.answers[item]}")


def credit(marks: Iterable[dict[str, float]]) -> float:
    """Counted in whole items, and rounded so that a threshold such as 0.9 can be met exactly."""
    return round(math.fsum(value for parts in marks for value in parts.values()), 9)


def grade(config: OfficeConfig, state: State) -> Grade:
    items, marks = len(state.work.answers), state.marks.values()
    score = round(max(0.0, credit(marks) / items), 9)
    breakdown = {part: math.fsum(each.get(part, 0) for each in marks) / items for part in _PARTS[state.work.job]}
    return Grade(score=score, success=score >= config.success_from, breakdown=breakdown)
