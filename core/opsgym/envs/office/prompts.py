"""The text and the schemas that an agent is given: the rules, each observation as text, and the tools."""

from opsgym import Info, Json
from opsgym.envs.office.countries import COUNTRIES
from opsgym.envs.office.models import DIRTY_CELLS, OfficeConfig
from opsgym.envs.shared.data_files import read
from opsgym.envs.shared.schemas import NOTE, TEXT, function, object_of, one_of
from opsgym.envs.tickets.replies import FIELD_SCHEMAS
from opsgym.envs.tickets.support_policy import written_policy
from opsgym_services.crm import COLUMNS
from opsgym_services.ticketing import CATEGORIES, FIELDS, PRIORITIES

_ITEMS = {"email_triage": "mail", "data_cleaning": "cell", "support_escalation": "ticket"}
_RULES = {task: f"{read('office', f'{task}.md')}\n{read('office', 'common.md')}".strip() for task in _ITEMS}
_POLICY = {name: written_policy(name) for name in ("desk", "escalation", "missing", "remedies", "figure", "notes")}
_UNITS = {"d": "day", "m": "month", "y": "year"}
_COUNTRIES = "\n".join(
    f"- {code} ({country.name}): code {country.code}; {', '.join(_UNITS[each] for each in country.order)}"
    for code, country in COUNTRIES.items()
)


def rules(task: str, config: OfficeConfig, max_steps: int) -> str:
    return _RULES[task].format(
        item=_ITEMS[task],
        max_steps=max_steps,
        success_from=config.success_from,
        category=config.category_weight,
        priority=1 - config.category_weight,
        intent=config.intent_weight,
        reply=1 - config.intent_weight,
        dirty_cells=DIRTY_CELLS,
        countries=_COUNTRIES,
        **_POLICY,
    )


def describe(observation: Json, info: Info | None) -> str:
    """The conversation already holds the items, so each later message gives only the feedback and what is left."""
    parts = [info["explanation"]] if info else _OPENINGS[observation["task_id"]](observation)
    if observation["status"] == "in_progress":
        steps = f"Steps left: {observation['max_steps'] - observation['step_index']}."
        waiting = [each["email_id"] for each in observation.get("emails", ())]
        waiting += [each["ticket_id"] for each in observation.get("tickets", ())]
        parts.append(f"Waiting: {', '.join(waiting)}. {steps}" if waiting else steps)
    return ("\n" if info else "\n\n").join(parts)


def _inbox(observation: Json) -> list[str]:
    known = observation["directory"]
    accounts, suppliers = (
        ", ".join(f"{name} ({domain})" for name, domain in known[each].items())
        for each in ("key_accounts", "suppliers")
    )
    return [
        f"We are {known['us']} ({known['domain']}).\nKey accounts: {accounts}\nSuppliers: {suppliers}",
        *(
            "=== {email_id}\nFrom: {sender}\nReceived: {received}\nSubject: {subject}\n\n{body}".format_map(each)
            for each in observation["emails"]
        ),
    ]


def _table(observation: Json) -> list[str]:
    rows = observation["dataset"]
    return ["\n".join(" | ".join(line) for line in (rows[0], *(row.values() for row in rows)))]


def _queue(observation: Json) -> list[str]:
    return [_ticket(each, each["customer"]) for each in observation["tickets"]]


def _ticket(ticket: Json, customer: Json) -> str:
    history = "; ".join(f"{each['about']} ({each['status']})" for each in customer["previous_tickets"])
    return (
        f"=== {ticket['ticket_id']}, about {ticket['product']}\n"
        f"From: {customer['name']}, {customer['tier']} tier, account {customer['account_age_days']} days old\n"
        f"Previous tickets: {history or 'none'}\nSubject: {ticket['subject']}\n\n{ticket['body']}"
    )


_OPENINGS = {"email_triage": _inbox, "data_cleaning": _table, "support_escalation": _queue}


_MAIL = {"email_id": TEXT, "category": one_of(*CATEGORIES), "priority": one_of(*PRIORITIES)}
_CELL = {"row_id": TEXT, "column": one_of(*COLUMNS), "value": TEXT}
_DECISIONS = {intent: {name: FIELD_SCHEMAS[name] for name in names} for intent, names in FIELDS.items()}
_EXAMPLES = {"missing": "days", "next_step": "chase", "figure": 21, "ground": "legal"}
_IDLE = [
    function("request_status", "Show what is left. It uses a step."),
    function("noop", "Do nothing. It uses a step."),
]

TOOLS = {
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

# The idle actions are left out, because they never help. The examples use ids that no scenario has.
REPLY_SCHEMAS: dict[str, Json] = {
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
