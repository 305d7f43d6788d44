"""What a model or a person reads: the rules, the opening, and what each step adds."""

from opsgym.envs.shared.data_files import load
from opsgym.envs.tickets import written_policy
from opsgym.envs.triage.models import ACTIONS, JOBS, Setup
from opsgym.types import Info, Json

_RULES = load("triage", "rules.toml")


def rules(env: Setup) -> str:
    config, job, texts = env.config, JOBS[env.task], _RULES["tasks"][env.task]
    actions = map(_usage, job.actions)
    credit = _RULES["urgency_credit"].format_map(vars(config))
    paragraphs = [
        written_policy(*texts["sections"]),
        *([f"{_RULES['reply']} {written_policy('notes')}"] if "reply" in job.parts else []),
        _RULES["play"].format(tickets=job.tickets, max_steps=env.max_steps, actions="\n".join(actions)),
        f"{texts['job']} {_RULES['score']}".format(
            **vars(config.weights), urgency_credit=credit, success_from=config.success_from
        ),
    ]
    return "\n\n".join(paragraphs)


def _usage(name: str) -> str:
    description, fields, note = ACTIONS[name]
    return f"- {name}({', '.join(filter(None, (*fields, note)))}): {description}"


def describe(env: Setup, observation: Json, info: Info | None) -> str:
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
