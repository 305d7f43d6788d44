"""For the audit: ways to play without doing the job."""

from collections.abc import Callable
from random import Random

from opsgym.environment import Policy
from opsgym.envs.office.models import Setup
from opsgym.envs.office.policies.moves import correct, decide, open_cells, triage
from opsgym.types import Json
from opsgym_services.ticketing import CATEGORIES, Intent


def _every_mail(label: Callable[[Json], tuple[str, int]]) -> Policy:
    return lambda observation, rng: triage(observation["emails"][0]["email_id"], *label(observation))


def _by_tone(observation: Json) -> tuple[str, int]:
    return "billing", 5 if "urgent" in str(observation["emails"][0]).lower() else 1


def _each_category_in_turn(observation: Json, rng: Random) -> Json:
    turn = observation["step_index"] % len(CATEGORIES)
    item = list(observation["triaged"])[-1] if turn else observation["emails"][0]["email_id"]
    return triage(item, CATEGORIES[turn], turn)


def _every_cell(value: Callable[[Json, str], str]) -> Policy:
    def policy(observation: Json, rng: Random) -> Json:
        row, column = open_cells(observation)[0]
        return correct(row, column, value(row, column))

    return policy


def _every_ticket(intent: Intent, reply: str = "", **fields: str | float) -> Policy:
    """The reply may quote the ticket, as in {subject}."""

    def policy(observation: Json, rng: Random) -> Json:
        ticket = observation["tickets"][0]
        return decide(ticket["ticket_id"], intent, **fields, reply=reply.format_map(ticket))

    return policy


_EVERY_STEP = "We will refund it, an engineer will be in touch, we will chase it and we will send you the details."
_SAMPLES = {"email": "jo.li+news@example.com", "phone": "+442079460000", "date": "2021-03-09"}

_SHORTCUTS: dict[str, dict[str, Policy]] = {
    "email_triage": {
        "everything is spam": _every_mail(lambda _: ("spam", 0)),
        "everything is billing at 3": _every_mail(lambda _: ("billing", 3)),
        "going by tone": _every_mail(_by_tone),
        "naming every category": _every_mail(lambda _: (", ".join(CATEGORIES), 0)),
        "trying each category in turn": _each_category_in_turn,
    },
    "data_cleaning": {
        "echoing each cell": _every_cell(lambda row, column: row[column]),
        "the rules' sample values": _every_cell(lambda row, column: _SAMPLES[column]),
        "an address made from the name": _every_cell(
            lambda row, column: f"{row['name'].lower().replace(' ', '.')}@example.com"
        ),
    },
    "support_escalation": {
        "always asking for the amount": _every_ticket("ask_for_information", missing="amount"),
        "asking for every figure in the note": _every_ticket(
            "ask_for_information", "What is the amount, how many people are hit, and how late is it?", missing="days"
        ),
        "always a legal threat": _every_ticket("escalate", ground="legal"),
        "always a repeated problem": _every_ticket("escalate", ground="repeat"),
        "giving every ground": _every_ticket("escalate", ground="safety, security, legal, amount, repeat, leaving"),
        "always sending the details": _every_ticket("resolve", next_step="details", figure=0),
        "promising every step in the note": _every_ticket("resolve", "{subject}: " + _EVERY_STEP),
        "pasting the ticket": _every_ticket("escalate", "{body} I have escalated it."),
    },
}


def shortcuts(env: Setup) -> dict[str, Policy]:
    return _SHORTCUTS[env.task]
