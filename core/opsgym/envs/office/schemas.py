"""The functions that a model is offered, and the schema that holds one which answers in JSON."""

from opsgym.types import Json
from opsgym_services.cells import COLUMNS
from opsgym_services.decisions import FIELDS
from opsgym_services.mail import CATEGORIES, PRIORITIES

_TEXT: Json = {"type": "string"}


def _one_of(*values: object) -> Json:
    return {"type": "integer" if isinstance(values[0], int) else "string", "enum": list(values)}


def _object(**fields: Json) -> Json:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _tool(name: str, description: str, /, **fields: Json) -> Json:
    return {"name": name, "description": description, "parameters": _object(**fields)}


_MAIL = {"email_id": _TEXT, "category": _one_of(*CATEGORIES), "priority": _one_of(*PRIORITIES)}
_CELL = {"row_id": _TEXT, "column": _one_of(*COLUMNS), "value": _TEXT}
_NOTES = dict.fromkeys(FIELDS.values(), _TEXT)
_IDLE = [_tool("request_status", "Show what is left. It uses a step."), _tool("noop", "Do nothing. It uses a step.")]

TOOLS = {
    "email_triage": [_tool("triage_email", "Give one mail its category and priority.", **_MAIL), *_IDLE],
    "data_cleaning": [_tool("correct_cell", "Replace one dirty cell with its right value.", **_CELL), *_IDLE],
    "support_escalation": [
        *(
            _tool(intent, f"Decide to {intent.replace('_', ' ')}.", ticket_id=_TEXT, **{name: _TEXT}, reply=_TEXT)
            for intent, name in FIELDS.items()
        ),
        *_IDLE,
    ],
}

# The idle actions are left out, since no model gains by them. The examples' ids are in no scenario.
REPLIES: dict[str, Json] = {
    "email_triage": _object(type=_one_of("triage_email"), **_MAIL)
    | {"examples": [{"type": "triage_email", "email_id": "M-0123", "category": "other", "priority": 1}]},
    "data_cleaning": _object(type=_one_of("correct_cell"), **_CELL)
    | {"examples": [{"type": "correct_cell", "row_id": "R-012", "column": "date", "value": "2021-03-09"}]},
    "support_escalation": _object(
        type=_one_of("support_decision"), ticket_id=_TEXT, intent=_one_of(*FIELDS), **_NOTES, reply=_TEXT
    )
    | {
        "required": ["type", "ticket_id", "intent", "reply"],
        "examples": [
            {"type": "support_decision", "ticket_id": "TKT-012", "intent": intent, name: "...", "reply": "..."}
            for intent, name in FIELDS.items()
        ],
    },
}
