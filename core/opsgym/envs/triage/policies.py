"""The four built-in policies. The reference reads the hidden facts; the rest read observations alone."""

import re
import tomllib
from collections.abc import Callable
from importlib.resources import files
from random import Random

from opsgym.contract import Policy, Privileged
from opsgym.envs.tickets import DEPARTMENTS, URGENCIES, example_reply, label, points
from opsgym.envs.tickets.policy import HOURS, REFUND_LIMIT, STEPS
from opsgym.envs.triage.grading import reply_points
from opsgym.envs.triage.models import ACTIONS, State
from opsgym.types import Json

_KEYWORDS = tomllib.loads((files(__package__) / "data" / "keywords.toml").read_text("utf-8"))


def next_action(available: list[str], answers: Json) -> Json:
    """The first action for which `answers` has a true value, or else the one that closes the ticket."""
    name = next((each for each in available if answers.get(each)), available[-1])
    field = ACTIONS[name].field
    return {"action_type": name} | ({field: answers[name]} if field else {})


def answering(answers: Callable[[Json, Random], Json]) -> Policy:
    """A policy that works through each ticket with the answers, by action, that it finds for an observation."""
    return lambda observation, rng: next_action(observation["available_actions"], answers(observation, rng))


def reference(state: State, rng: Random) -> Json:
    case = state.queue[0]
    labels = label(case.facts)
    answers = {
        "request_info": case.facts.missing,
        "classify": labels.urgency,
        "route": labels.department,
        "escalate": labels.escalate and points.reason(labels.grounds).example,
        "draft_response": example_reply(reply_points(case)),
    }
    return next_action([name for name in state.job.actions if name not in state.taken], answers)


def _keywords(observation: Json, rng: Random) -> Json:
    """Knows the policy's outline, but never asks, takes a denied threat for a real one, and reads only the tier."""
    ticket = observation["current_ticket"]
    text = f"{ticket['subject']} {ticket['body']}".lower()
    kind, department = (
        next(name for name, words in _KEYWORDS[table].items() if re.search(words, text))
        for table in ("kinds", "departments")
    )
    amount = max((float(each.replace(",", "")) for each in re.findall(r"\$([0-9][0-9,]*)", text)), default=0)
    risky = kind in ("unplug", "security") or bool(re.search(_KEYWORDS["legal"], text))
    level = {"refund": sum(amount >= each for each in STEPS["amount"]), "chase": 1, "engineer": 2}.get(kind, 0)
    urgency = URGENCIES[min(3, 3 * risky + level + (observation["customer"]["tier"] == "enterprise"))]
    reply = f'Thank you for your message "{ticket["subject"]}". {_KEYWORDS["replies"][kind]}'
    return {
        "classify": urgency,
        "route": department,
        "escalate": (risky or amount > REFUND_LIMIT) and "It matches a keyword.",
        "draft_response": f"{reply} You will hear from us within {HOURS[urgency]} hours.",
    }


def random(observation: Json, rng: Random) -> Json:
    """Any available action, with any answer."""
    answers = {
        "classify": rng.choice(URGENCIES),
        "route": rng.choice(DEPARTMENTS),
        "escalate": "It may be serious.",
        "draft_response": rng.choice(list(_KEYWORDS["replies"].values())),
    }
    return next_action([rng.choice(observation["available_actions"])], answers)


def noop(observation: Json, rng: Random) -> None:
    """There is no idle action, so doing nothing means ending the episode."""


POLICIES: dict[str, Policy | Privileged] = {
    "reference": Privileged(reference),
    "baseline": answering(_keywords),
    "random": random,
    "noop": noop,
}
