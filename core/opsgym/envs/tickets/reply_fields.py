"""The typed fields of a reply: their schemas, how they are parsed, and the message that is rendered from them."""

import re
from collections.abc import Iterable
from typing import get_args

from pydantic import BaseModel

from opsgym.envs.shared.data_files import load
from opsgym.envs.shared.schemas import one_of
from opsgym.envs.tickets.models import Facts, Ground, Remedy
from opsgym.envs.tickets.phrase_banks import Measure
from opsgym.envs.tickets.support_policy import HOURS, label
from opsgym.envs.tickets.ticket_generator import money
from opsgym.types import Json
from opsgym_services.records import Record
from opsgym_services.ticketing import choice
from opsgym_services.tool import ToolError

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
