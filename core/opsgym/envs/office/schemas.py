"""How a model gives its action: by calling a function, or as JSON that is held to a schema."""

from opsgym.envs.office.models import Setup
from opsgym.envs.shared.schemas import NOTE, TEXT, function, object_of, one_of
from opsgym.envs.tickets import FIELD_SCHEMAS
from opsgym.types import Json
from opsgym_services.crm import COLUMNS
from opsgym_services.ticketing import CATEGORIES, FIELDS, PRIORITIES

_MAIL = {"email_id": TEXT, "category": one_of(*CATEGORIES), "priority": one_of(*PRIORITIES)}
_CELL = {"row_id": TEXT, "column": one_of(*COLUMNS), "value": TEXT}
_DECISIONS = {intent: {name: FIELD_SCHEMAS[name] for name in names} for intent, names in FIELDS.items()}
_EXAMPLES = {"missing": "days", "next_step": "chase", "figure": 21, "ground": "legal"}
_IDLE = [
    function("request_status", "Show what is left. It uses a step."),
    function("noop", "Do nothing. It uses a step."),
]

_TOOLS = {
    "email_triage": [function("triage_email", "Give one mail its category and priority.", **_MAIL), *_IDLE],
    "data_cleaning": [function("correct_cell", "Replace one dirty cell with its right value.", **_CELL), *_IDLE],
    "support_escalation": [
        *(
            function(intent, f"Decide to {intent.replace('_', ' ')}.", ticket_id=TEXT, **fields, reply=NOTE)
            for intent, fields in _DECISIONS.items()
        ),
        *_IDLE,
    ],
}

# The idle actions are left out, since no model gains by them. The examples' ids are in no scenario.
_REPLIES: dict[str, Json] = {
    "email_triage": object_of(type=one_of("triage_email"), **_MAIL)
    | {"examples": [{"type": "triage_email", "email_id": "M-0123", "category": "other", "priority": 1}]},
    "data_cleaning": object_of(type=one_of("correct_cell"), **_CELL)
    | {"examples": [{"type": "correct_cell", "row_id": "R-012", "column": "date", "value": "2021-03-09"}]},
    # Requiring each intent's own fields would take an `anyOf` at the root, which OpenAI refuses.
    "support_escalation": object_of(
        type=one_of("support_decision"),
        ticket_id=TEXT,
        intent=one_of(*FIELDS),
        **{name: schema for fields in _DECISIONS.values() for name, schema in fields.items()},
        reply=NOTE,
    )
    | {
        "required": ["type", "ticket_id", "intent"],
        "examples": [
            {"type": "support_decision", "ticket_id": "TKT-012", "intent": intent}
            | {name: _EXAMPLES[name] for name in names}
            for intent, names in FIELDS.items()
        ],
    },
}


def reply_schema(env: Setup) -> Json:
    return _REPLIES[env.task]


def tools(env: Setup) -> list[Json]:
    return _TOOLS[env.task]


def action_from_call(env: Setup, name: str, arguments: Json) -> Json:
    return arguments | ({"type": "support_decision", "intent": name} if name in FIELDS else {"type": name})


def tool_of(env: Setup, action: Json) -> str | None:
    return action.get("intent" if action["type"] == "support_decision" else "type")
