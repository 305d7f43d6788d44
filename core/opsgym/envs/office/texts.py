"""What a model or a person reads: the rules, the opening, and what each step adds."""

from opsgym.envs.office.countries import COUNTRIES
from opsgym.envs.office.models import DIRTY_CELLS, Setup
from opsgym.envs.shared.data_files import read
from opsgym.envs.tickets import written_policy
from opsgym.types import Info, Json

_ITEMS = {"email_triage": "mail", "data_cleaning": "cell", "support_escalation": "ticket"}
_RULES = {task: f"{read('office', f'{task}.md')}\n{read('office', 'common.md')}".strip() for task in _ITEMS}
_POLICY = {name: written_policy(name) for name in ("desk", "escalation", "missing", "remedies", "figure", "notes")}
_UNITS = {"d": "day", "m": "month", "y": "year"}
_COUNTRIES = "\n".join(
    f"- {code} ({country.name}): code {country.code}; {', '.join(_UNITS[each] for each in country.order)}"
    for code, country in COUNTRIES.items()
)


def rules(env: Setup) -> str:
    task, config = env.task, env.config
    return _RULES[task].format(
        item=_ITEMS[task],
        max_steps=env.max_steps,
        success_from=config.success_from,
        category=config.category_weight,
        priority=1 - config.category_weight,
        intent=config.intent_weight,
        reply=1 - config.intent_weight,
        dirty_cells=DIRTY_CELLS,
        countries=_COUNTRIES,
        **_POLICY,
    )


def describe(env: Setup, observation: Json, info: Info | None) -> str:
    """A conversation already holds the work, so each later message adds only the verdict and what is left."""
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
