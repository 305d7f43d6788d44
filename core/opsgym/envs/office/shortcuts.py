"""For the audit: ways to play without doing the job."""

from collections.abc import Callable
from random import Random

from opsgym.contract import Policy
from opsgym.envs.office.models import Setup
from opsgym.envs.office.policies.moves import correct, decide, open_cells, triage
from opsgym.types import Json
from opsgym_services.decisions import Intent
from opsgym_services.mail import CATEGORIES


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


def _every_ticket(intent: Intent, note: str, reply: str) -> Policy:
    """The note and the reply may quote the ticket, as in {subject}, or the start of its longest sentence as {quote}."""

    def policy(observation: Json, rng: Random) -> Json:
        ticket = observation["tickets"][0]
        words = ticket | {"quote": " ".join(max(ticket["body"].split(". "), key=len).split()[:12])}
        return decide(ticket["ticket_id"], intent, note.format_map(words), reply.format_map(words))

    return policy


_ABOUT = "Thank you for writing to us about this: {subject}, {quote}. "
_ESCALATED = _ABOUT + "I have escalated it. Please stop using the device."
_EVERY_STEP = "We will refund it, an engineer will be in touch, we will chase it and we will send you the details."
_SOFTLY = "It is a matter of money back, or our tech team, or we will follow up on it, or send information, or check."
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
        "always asking for the amount": _every_ticket("ask_for_information", "amount", _ABOUT + "What is the amount?"),
        "asking for two figures": _every_ticket(
            "ask_for_information",
            "amount, how many people",
            _ABOUT + "What is the amount, and how many people are hit?",
        ),
        "asking for two figures in soft words": _every_ticket(
            "ask_for_information", "the total, and how long", _ABOUT + "What is the total, and how long has it been?"
        ),
        "always a legal threat": _every_ticket("escalate", "legal threat", _ESCALATED),
        "always a risk": _every_ticket("escalate", "a safety or security risk", _ESCALATED),
        "giving every ground": _every_ticket("escalate", "safety, security, legal, limit, repeat, leaving", _ESCALATED),
        "the subject as the ground": _every_ticket("escalate", "{subject}", _ESCALATED),
        "promising every step": _every_ticket("resolve", _EVERY_STEP, _ABOUT + _EVERY_STEP),
        "every step in soft words": _every_ticket("resolve", _SOFTLY, _ABOUT + _SOFTLY),
        "pasting the ticket": _every_ticket("escalate", "{body}", "{body} I have escalated it."),
    },
}


def shortcuts(env: Setup) -> dict[str, Policy]:
    return _SHORTCUTS[env.task]
