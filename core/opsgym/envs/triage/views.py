"""What the agent sees: the rules, the current ticket with its customer, and the forms of an action."""

import tomllib
from importlib.resources import files

from opsgym.envs.tickets import written_policy
from opsgym.envs.triage.config import TriageConfig
from opsgym.envs.triage.models import ACTIONS, JOBS, CustomerView, Job, Observation, State, TicketView
from opsgym.types import Info, Json, Progress

_RULES = tomllib.loads((files(__package__) / "data" / "rules.toml").read_text("utf-8"))
_EXAMPLES = {
    "urgency": "high",
    "department": "returns",
    "escalate_reason": "(why)",
    "response_draft": "(your reply to the customer)",
}


def rules(task: str, config: TriageConfig, max_steps: int) -> str:
    job, texts = JOBS[task], _RULES["tasks"][task]
    actions = (f"- {name}({ACTIONS[name].field or ''}): {ACTIONS[name].description}" for name in job.actions)
    credit = _RULES["urgency_credit"].format_map(vars(config))
    paragraphs = [
        written_policy(*texts["sections"]),
        *([_RULES["reply"]] if "reply" in job.parts else []),
        _RULES["play"].format(tickets=job.tickets, max_steps=max_steps, actions="\n".join(actions)),
        f"{texts['job']} {_RULES['score']}".format(
            **vars(config.weights), urgency_credit=credit, success_from=config.success_from
        ),
    ]
    return "\n\n".join(paragraphs)


def observe(max_steps: int, policy: str | None, state: State, progress: Progress) -> Observation:
    job = state.job
    case = None if progress.done else state.queue[0]
    return Observation(
        task_name=state.task,
        policy=policy,
        current_ticket=case and TicketView.model_validate(case.ticket, from_attributes=True),
        customer=case and CustomerView.model_validate(case.customer, from_attributes=True),
        queue_position=min(len(state.closed) + 1, job.tickets),
        total_in_queue=job.tickets,
        available_actions=_available(job, state) if case else [],
        steps_on_ticket=state.steps,
        step_count=progress.step_count,
        max_steps=max_steps,
        episode_reward=progress.total_reward,
        done=progress.done,
        last_action_feedback=state.feedback,
        last_action_error=state.error,
    )


def _available(job: Job, state: State) -> list[str]:
    worked = {"classify", "route", "draft_response"} <= {*state.taken}
    return [name for name in job.actions if name not in state.taken and (name != "resolve" or worked)]


def describe(observation: Json, info: Info | None) -> str:
    """A conversation already holds the rules and the ticket, so each is given once."""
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


def _schema(properties: Json, required: list[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def tools(job: Job) -> list[Json]:
    specs = {name: ACTIONS[name] for name in job.actions}
    return [
        {"name": name, "description": spec.description, "parameters": _schema(spec.properties(), [*spec.properties()])}
        for name, spec in specs.items()
    ]


def reply_schema(job: Job) -> Json:
    fields = {field: schema for name in job.actions for field, schema in ACTIONS[name].properties().items()}
    examples = [
        {"action_type": name} | {field: _EXAMPLES[field] for field in ACTIONS[name].properties()}
        for name in job.actions
    ]
    action_type = {"action_type": {"type": "string", "enum": list(job.actions)}}
    return _schema(action_type | fields, ["action_type"]) | {"examples": examples}
