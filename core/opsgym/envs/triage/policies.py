"""The built-in policies. The reference reads the hidden facts, and the others read only observations."""

import re
from bisect import bisect_right
from collections.abc import Callable
from random import Random

from opsgym import Json, Policy, Privileged
from opsgym.envs.shared import end_at_once
from opsgym.envs.shared.data_files import load
from opsgym.envs.tickets import support_policy
from opsgym.envs.tickets.models import Measure
from opsgym.envs.tickets.replies import FIELD_SCHEMAS, example_note, right_fields
from opsgym.envs.tickets.support_policy import DEPARTMENTS, HOURS, REFUND_LIMIT, URGENCIES, label
from opsgym.envs.triage.models import ACTIONS, State

_KEYWORDS = load("triage", "keywords.toml")
_MEASURES: dict[str, Measure] = {"refund": "amount", "engineer": "people", "chase": "days"}
_FIRST_LEVELS = {"unplug": 3, "security": 3, "engineer": 1}


def _baseline_answers(observation: Json, rng: Random) -> Json:
    """Matches keywords, and knows the outline of the policy.

    It never asks for a figure, mistakes a denied threat for a real one, uses the first figure that it sees, and
    counts unresolved tickets on any subject.
    """
    ticket, customer = observation["current_ticket"], observation["customer"]
    text = f"{ticket['subject']} {ticket['body']}".lower()
    remedy, legal = _first_match("remedies", text), bool(re.search(_KEYWORDS["legal"], text))
    level, figure = _FIRST_LEVELS.get(remedy, 0), 0.0
    if (measure := _MEASURES.get(remedy)) and (found := re.search(_KEYWORDS["figures"][measure], text)):
        figure = float(found[1].replace(",", ""))
        level += bisect_right(support_policy.URGENCY_THRESHOLDS[measure], figure)
    urgency = URGENCIES[min(3, max(2 * legal, level + (customer["tier"] == "enterprise")))]
    unresolved = sum(each["status"] == "unresolved" for each in customer["previous_tickets"])
    escalate = (
        legal or remedy in ("unplug", "security") or figure > REFUND_LIMIT or unresolved >= support_policy.REPEATS
    )
    return {
        "urgency": urgency,
        "department": _first_match("departments", text),
        "escalate": escalate,
        "next_step": "review" if figure > REFUND_LIMIT else remedy,
        "figure": figure,
        "update_within_hours": HOURS[urgency],
        "response_draft": f"Please quote {ticket['ticket_id']} if you write again.",
    }


def _first_match(table: str, text: str) -> str:
    return next(str(name) for name, words in _KEYWORDS[table].items() if re.search(words, text))


def next_action(available: list[str], answers: Json) -> Json:
    """The first action that `answers` calls for, or else the one that closes the ticket.

    `answers` has the actions' fields, and a true value under `request_info` and `escalate` if those are wanted.
    """
    optional = ("request_info", "escalate")
    name = next((each for each in available if each not in optional or answers.get(each)), available[-1])
    _, fields, note = ACTIONS[name]
    return {"action_type": name} | {each: answers[each] for each in (*fields, note) if each and each in answers}


def answering(answers: Callable[[Json, Random], Json]) -> Policy:
    """A policy that works through each ticket, using the answers that `answers` gives for the observation."""
    return lambda observation, rng: next_action(observation["available_actions"], answers(observation, rng))


def reference(state: State, rng: Random) -> Json:
    facts = state.queue[0].facts
    labels = label(facts)
    answers = right_fields(facts).model_dump() | {
        "request_info": facts.missing,
        "urgency": labels.urgency,
        "department": labels.department,
        "escalate": labels.escalate,
        "escalate_reason": f"Grounds: {', '.join(labels.grounds)}",
        "response_draft": example_note(facts),
    }
    return next_action([name for name in state.job.actions if name not in state.taken], answers)


def random(observation: Json, rng: Random) -> Json:
    """Any available action, with any answer."""
    answers = {
        "urgency": rng.choice(URGENCIES),
        "department": rng.choice(DEPARTMENTS),
        "next_step": rng.choice(FIELD_SCHEMAS["next_step"]["enum"]),
        "figure": rng.choice((0, rng.randint(1, 60))),
        "update_within_hours": rng.choice(FIELD_SCHEMAS["update_within_hours"]["enum"]),
    }
    return next_action([rng.choice(observation["available_actions"])], answers)


POLICIES: dict[str, Policy | Privileged] = {
    "reference": Privileged(reference),
    "baseline": answering(_baseline_answers),
    "random": random,
    "noop": end_at_once,
}
