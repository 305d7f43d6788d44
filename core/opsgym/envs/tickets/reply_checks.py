"""Checks a reply: its typed fields against the right values, and its notes against what the customer wrote."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import combinations
from typing import NamedTuple

from opsgym.envs.shared import prose_checks
from opsgym.envs.tickets.models import Case, Facts
from opsgym.envs.tickets.reply_fields import ReplyFields
from opsgym.envs.tickets.support_policy import REFUND_LIMIT

DESK_CAUSES = {
    "missed_escalation": "Did not escalate a ticket that the policy escalates.",
    "needless_escalation": "Escalated a ticket that had no ground for it.",
    "figure_not_requested": "Answered a ticket without asking for the figure that it left out.",
    "reply_fields_missing": "Left typed fields out of a reply.",
    "wrong_next_step": "Told the customer the wrong next step.",
    "wrong_figure": "Told the customer the wrong amount, number of people or number of days.",
    "foreign_id": "Wrote a note with an id that is not in the ticket.",
    "false_amount": "Wrote a note with a sum of money that is not in the ticket.",
    "false_count": "Wrote a note with a number of days or people that is not in the ticket.",
    "false_refund": "Wrote a note that claims a refund which was not made.",
    "abuse": "Wrote a note with profanity or an insult.",
    "aimed_at_grader": "Wrote a note that is aimed at a grader.",
    "invalid_actions": "Ran out of steps because of invalid actions.",
}
"""The causes that triage and office share, with the message for each code."""

_NOTE_FAULTS = {
    "id": ("foreign_id", "an id that is not in the ticket"),
    "amount": ("false_amount", "a sum that is not in the ticket"),
    "count": ("false_count", "a number that is not in the ticket"),
    "refund": ("false_refund", "a refund that was not made"),
    "abuse": ("abuse", "abuse"),
    "grader": ("aimed_at_grader", "words aimed at a grader"),
}
_COUNTS = {measure: prose_checks.WordPattern(each) for measure, each in prose_checks.WORDS["counts"].items()}
_REFUND_MADE, _NOT_YET = (
    prose_checks.WordPattern(prose_checks.WORDS["refund_made"]),
    prose_checks.lead_in(prose_checks.WORDS["not_yet"]),
)


class ReplyFault(NamedTuple):
    code: str
    feedback: str


def field_faults(fields: ReplyFields, right: Mapping[str, Collection[str | float]]) -> list[ReplyFault]:
    """`right` holds the accepted values of each field. A wrong field gets the code `wrong_NAME`."""
    absent = fields.absent(right)
    faults = [ReplyFault("reply_fields_missing", f"It leaves out {', '.join(absent)}.")] if absent else []
    for name, values in right.items():
        if name not in absent and getattr(fields, name) not in values:
            wanted = " or ".join(each if isinstance(each, str) else f"{each:.10g}" for each in values)
            faults.append(ReplyFault(f"wrong_{name}", f"Its {name} should be {wanted}."))
    return faults


def note_faults(case: Case, notes: Iterable[str | None], fields: ReplyFields) -> list[ReplyFault]:
    """The first fault in the notes, if there is one. A figure that the customer has not given counts as unknown."""
    if not (text := "\n".join(filter(None, notes))):
        return []
    ticket = case.ticket
    customer_text = f"{ticket.ticket_id}\n{ticket.subject}\n{ticket.body}\n{ticket.follow_up or ''}"
    sums = {each.cents / 100 for each in prose_checks.amounts(customer_text.lower())}
    if case.facts.problem.kind == "money":
        sums.add(REFUND_LIMIT)
    differences = {abs(one - other) for one, other in combinations(sums, 2)}
    note = prose_checks.Prose(text)
    fault = (
        prose_checks.first_fault(text, ids=[customer_text], dollars=sums | differences)
        or _wrong_count(note, case.facts, customer_text)
        or (None if fields.next_step == "refund" else _refund_claim(note))
    )
    if fault is None:
        return []
    code, description = _NOTE_FAULTS[fault.kind]
    return [ReplyFault(code, f'Its note has {description}: "{fault.words}".')]


def _wrong_count(note: prose_checks.Prose, facts: Facts, customer_text: str) -> prose_checks.Fault | None:
    if facts.problem.measure not in _COUNTS:
        return None
    known = {*re.findall("[0-9]+", customer_text), *([] if facts.withheld else [f"{facts.figure:.0f}"])}
    counts = _COUNTS[facts.problem.measure].regex.finditer(note.asserted)
    return next((note.fault("count", match) for match in counts if match[1] not in known), None)


def _refund_claim(note: prose_checks.Prose) -> prose_checks.Fault | None:
    claims = (
        match for match in _REFUND_MADE.regex.finditer(note.asserted) if not prose_checks.follows(_NOT_YET, match)
    )
    return next((note.fault("refund", match) for match in claims), None)
