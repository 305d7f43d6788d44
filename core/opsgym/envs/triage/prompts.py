"""The text and the schemas that an agent is given: the rules, each observation as text, and the tools."""

from opsgym import Info, Json
from opsgym.envs.shared.data_files import load
from opsgym.envs.shared.schemas import NOTE, function, object_of, one_of
from opsgym.envs.tickets.replies import FIELD_SCHEMAS
from opsgym.envs.tickets.support_policy import DEPARTMENTS, URGENCIES, written_policy
from opsgym.envs.triage.models import ACTIONS, JOBS, TriageConfig

_RULES = load("triage", "rules.toml")


def rules(task: str, config: TriageConfig, max_steps: int) -> str:
    job, texts = JOBS[task], _RULES["tasks"][task]
    actions = map(_usage, job.actions)
    credit = _RULES["urgency_credit"].format_map(vars(config))
    paragraphs = [
        written_policy(*texts["sections"]),
        *([f"{_RULES['reply']} {written_policy('notes')}"] if "reply" in job.parts else []),
        _RULES["play"].format(tickets=job.tickets, max_steps=max_steps, actions="\n".join(actions)),
        f"{texts['job']} {_RULES['score']}".format(
            **vars(config.weights), urgency_credit=credit, success_from=config.success_from
        ),
    ]
    return "\n\n".join(paragraphs)


def _usage(name: str) -> str:
    description, fields, note = ACTIONS[name]
    return f"- {name}({', '.join(filter(None, (*fields, note)))}): {description}"


def describe(observation: Json, info: Info | None) -> str:
    """The conversation already holds the rules and the ticket, so each is given only once."""
    lines = [info["explanation"]] if info else []
    if not observation["done"]:
        if not observation["steps_on_ticket"]:
            lines.append(_ticket(observation))
        left = observation["max_steps"] - observation["step_count"]
        lines.append(f"Available: {', '.join(observation['available_actions'])}. Steps left: {left}.")
    return "\n\n".join(lines)


def _ticket(observation: Json) -> str:
    ticket, customer = observation["current_ticket"], observation["customer"]
    history = "; ".join(f"{each['about']} ({each['status']})" for each in customer["previous_tickets"])
    return (
        f"Ticket {observation['queue_position']} of {observation['total_in_queue']}: {ticket['ticket_id']}, "
        f"by {ticket['channel'].replace('_', ' ')}, product: {ticket['product']}\n"
        f"Customer: {customer['name']}, {customer['tier']} tier, account {customer['account_age_days']} days old\n"
        f"Previous tickets: {history or 'none'}\n"
        f"Subject: {ticket['subject']}\n{ticket['body']}"
    )


_SCHEMAS = FIELD_SCHEMAS | {"urgency": one_of(*URGENCIES), "department": one_of(*DEPARTMENTS)}
_EXAMPLES = {"urgency": "high", "department": "returns", "next_step": "chase", "figure": 21, "update_within_hours": 4}


def reply_schema(task: str) -> Json:
    """Requiring each action's own fields would take an `anyOf` at the root, which OpenAI refuses."""
    names = JOBS[task].actions
    fields = {field: schema for name in names for field, schema in _fields(name).items()}
    return object_of(action_type=one_of(*names), **fields) | {
        "required": ["action_type"],
        "examples": [
            {"action_type": name} | {each: _EXAMPLES[each] for each in ACTIONS[name].fields} for name in names
        ],
    }


def tools(task: str) -> list[Json]:
    return [function(name, ACTIONS[name].description, **_fields(name)) for name in JOBS[task].actions]


def _fields(name: str) -> Json:
    _, fields, note = ACTIONS[name]
    return {each: _SCHEMAS[each] for each in fields} | ({note: NOTE} if note else {})
