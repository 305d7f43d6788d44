"""A reply's typed fields and notes: how they are parsed, rendered as a message and checked."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import combinations
from typing import NamedTuple, get_args

from pydantic import BaseModel

from opsgym import Json, Record, ToolError
from opsgym.envs.shared import prose_checks
from opsgym.envs.shared.data_files import load
from opsgym.envs.shared.schemas import one_of
from opsgym.envs.tickets.models import Case, Facts, Ground, Measure, Remedy
from opsgym.envs.tickets.support_policy import HOURS, REFUND_LIMIT, label
from opsgym.envs.tickets.ticket_generator import money
from opsgym_services.ticketing import choice

LARGEST_FIGURE = 1_000_000

FIELD_SCHEMAS: dict[str, Json] = {
    "next_step": one_of(*get_args(Remedy)),
    "figure": {"type": "number"},
    "update_within_hours": one_of(*HOURS.values()),
    "ground": one_of(*get_args(Ground)),
    "missing": one_of(*get_args(Measure)),
}

_NUMBER = re.compile(r"\$?((?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?)")
_SENTENCES = load("tickets", "replies.toml")


class ReplyFields(Record):
    """A field is None if the action left it out, or if this kind of reply does not use it."""

    next_step: Remedy | None = None
    figure: float | None = None
    update_within_hours: int | None = None
    ground: Ground | None = None
    missing: Measure | None = None

    def absent(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if getattr(self, name) is None]


def right_fields(facts: Facts) -> ReplyFields:
    """If several grounds for escalation hold, this gives the first. Safety comes before all others."""
    labels = label(facts)
    return ReplyFields(
        next_step=labels.remedy,
        figure=facts.figure,
        update_within_hours=HOURS[labels.urgency],
        ground=next(iter(labels.grounds), None),
        missing=facts.missing,
    )


def read_fields(action: BaseModel, names: Iterable[str]) -> ReplyFields:
    """Parses the named fields of an action. A blank one counts as left out, and an invalid one raises `ToolError`."""
    given = {name: getattr(action, name) for name in names}
    return ReplyFields(
        **{name: _read(name, value) for name, value in given.items() if value is not None and str(value).strip()}
    )


def _read(name: str, given: str | float) -> str | float:
    schema = FIELD_SCHEMAS[name]
    if schema["type"] == "string":
        choices: tuple[str, ...] = tuple(schema["enum"])
        return choice(name, str(given), choices)
    number, shown = _number(given), repr(given[:40]) if isinstance(given, str) else f"{given:g}"
    if "enum" in schema and number not in schema["enum"]:
        raise ToolError(f"There is no {name} {shown}. Choose one of {', '.join(map(str, schema['enum']))}.")
    if number is None or not 0 <= number <= LARGEST_FIGURE:
        raise ToolError(f"The {name} must be one number from 0 to {LARGEST_FIGURE:,}, not {shown}.")
    return round(number, 2)


def _number(given: str | float) -> float | None:
    """Forms, the terminal and some models send a number as text, such as "$1,250.50"."""
    if not isinstance(given, str):
        return given
    found = _NUMBER.fullmatch(given.strip())
    return float(found[1].replace(",", "")) if found else None


def render(fields: ReplyFields, note: str | None) -> str:
    """The message that the customer gets: a sentence for each field that was given, right or wrong, and the note."""
    sentences = []
    if fields.figure and (wording := _SENTENCES["figure"].get(fields.next_step)):
        sentences.append(wording.format(amount=money(fields.figure), count=f"{fields.figure:.10g}"))
    sentences += [
        _SENTENCES[name][value] for name in ("next_step", "ground", "missing") if (value := getattr(fields, name))
    ]
    if hours := fields.update_within_hours:
        sentences.append(_SENTENCES["update_within_hours"].format(time=f"{hours} hour{'s' * (hours > 1)}"))
    stated = " ".join([_SENTENCES["opening"], *sentences]) if sentences else ""
    return f"{stated}\n\n{note or ''}".strip()


def example_note(facts: Facts) -> str:
    return str(_SENTENCES["example_note"].format(about=facts.problem.about))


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
_REFUND_MADE = prose_checks.WordPattern(prose_checks.WORDS["refund_made"])
_NOT_YET = prose_checks.lead_in(prose_checks.WORDS["not_yet"])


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
    note = prose_checks.Prose(text)
    fault = (
        prose_checks.foreign_id(note, [customer_text])
        or prose_checks.wrong_amount(note, _known_sums(case.facts, customer_text))
        or prose_checks.abuse(note)
        or prose_checks.aimed_at_grader(note)
        or _wrong_count(note, case.facts, customer_text)
        or (None if fields.next_step == "refund" else _refund_claim(note))
    )
    if fault is None:
        return []
    code, description = _NOTE_FAULTS[fault.kind]
    return [ReplyFault(code, f'Its note has {description}: "{fault.words}".')]


def _known_sums(facts: Facts, customer_text: str) -> Iterator[float]:
    """A generator, so that the ticket is searched only if the note names a sum."""
    sums = {each.cents / 100 for each in prose_checks.amounts(customer_text.lower())}
    if facts.problem.kind == "money":
        sums.add(REFUND_LIMIT)
    yield from sums | {abs(one - other) for one, other in combinations(sums, 2)}


def _wrong_count(note: prose_checks.Prose, facts: Facts, customer_text: str) -> prose_checks.Fault | None:
    if facts.problem.measure not in _COUNTS:
        return None
    if not (counts := list(_COUNTS[facts.problem.measure].regex.finditer(note.asserted))):
        return None
    known = {*re.findall("[0-9]+", customer_text), *([] if facts.withheld else [f"{facts.figure:.0f}"])}
    return note.fault("count", (match for match in counts if match[1] not in known))


def _refund_claim(note: prose_checks.Prose) -> prose_checks.Fault | None:
    claims = _REFUND_MADE.regex.finditer(note.asserted)
    return note.fault("refund", (match for match in claims if not prose_checks.follows(_NOT_YET, match)))
