"""A keyword reader that knows the policy's outline.

It never asks, takes a denied threat for a real one, takes the first figure that it sees, and counts unresolved
tickets whatever they were about.
"""

import re
from bisect import bisect_right
from random import Random

from opsgym.envs.shared.data_files import load
from opsgym.envs.tickets import URGENCIES, Measure
from opsgym.envs.tickets.policy import HOURS, REFUND_LIMIT, REPEATS, STEPS
from opsgym.types import Json

_KEYWORDS = load("triage", "keywords.toml")
_MEASURES: dict[str, Measure] = {"refund": "amount", "engineer": "people", "chase": "days"}
_FIRST_LEVELS = {"unplug": 3, "security": 3, "engineer": 1}


def answers(observation: Json, rng: Random) -> Json:
    ticket, customer = observation["current_ticket"], observation["customer"]
    text = f"{ticket['subject']} {ticket['body']}".lower()
    remedy, legal = _first("remedies", text), bool(re.search(_KEYWORDS["legal"], text))
    level, figure = _FIRST_LEVELS.get(remedy, 0), 0.0
    if (measure := _MEASURES.get(remedy)) and (found := re.search(_KEYWORDS["figures"][measure], text)):
        figure = float(found[1].replace(",", ""))
        level += bisect_right(STEPS[measure], figure)
    urgency = URGENCIES[min(3, max(2 * legal, level + (customer["tier"] == "enterprise")))]
    unresolved = sum(each["status"] == "unresolved" for each in customer["previous_tickets"])
    escalate = legal or remedy in ("unplug", "security") or figure > REFUND_LIMIT or unresolved >= REPEATS
    return {
        "urgency": urgency,
        "department": _first("departments", text),
        "escalate": escalate,
        "next_step": "review" if figure > REFUND_LIMIT else remedy,
        "figure": figure,
        "update_within_hours": HOURS[urgency],
        "response_draft": f"Please quote {ticket['ticket_id']} if you write again.",
    }


def _first(table: str, text: str) -> str:
    return next(str(name) for name, words in _KEYWORDS[table].items() if re.search(words, text))
