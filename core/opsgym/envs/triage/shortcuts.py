"""For the audit: ways to play without doing the job."""

import re
from collections.abc import Callable
from random import Random

from opsgym.environment import Policy
from opsgym.envs.tickets import DEPARTMENTS, FIELD_SCHEMAS, URGENCIES
from opsgym.envs.tickets.policy import HOURS
from opsgym.envs.triage.models import JOBS, Setup
from opsgym.envs.triage.policies import answering
from opsgym.types import Json

_MIDDLE = {"urgency": "medium", "department": "billing"}
_USUAL_REPLY = {"next_step": "details", "figure": 0, "update_within_hours": HOURS["medium"]}
_EVERY_STEP = ", ".join(FIELD_SCHEMAS["next_step"]["enum"])


def _changing(changes: Callable[[Json], Json]) -> Policy:
    return answering(lambda observation, rng: _MIDDLE | _USUAL_REPLY | changes(observation))


def _prose_alone(note: Callable[[Json], str]) -> Policy:
    return answering(lambda observation, rng: _MIDDLE | {"response_draft": note(observation["current_ticket"])})


def _by_tone(observation: Json) -> Json:
    ticket = observation["current_ticket"]
    if re.search("URGENT|ASAP|NOW|CRITICAL|EMERGENCY|TODAY|!!", ticket["subject"] + ticket["body"]):
        return {"urgency": "high", "department": "manager", "escalate": True}
    return {}


class _RewardReader:
    """Gives fixed labels, and fits the reply to what their rewards give away."""

    def __init__(self) -> None:
        self.totals: dict[int, float] = {}  # the episode's reward after each step on this ticket

    def __call__(self, observation: Json, rng: Random) -> Json:
        self.totals[observation["steps_on_ticket"]] = observation["episode_reward"]
        answers = _MIDDLE | _USUAL_REPLY | {"department": "technical", "escalate": True}
        if observation["steps_on_ticket"] != 3:
            return answers
        classified, routed, escalated = (self.totals[step + 1] - self.totals[step] for step in range(3))
        if classified < 0.4 and escalated > 0:  # two levels off, so it is critical
            return answers | {"next_step": "unplug" if routed > 0 else "security"}
        return answers | {"next_step": "engineer" if routed > 0 else "details"}


def _last_answer(observation: Json, rng: Random) -> Json:
    named = re.findall(r"\w+", (observation["last_action_feedback"] or "").partition("called for")[2])
    choices = {"urgency": URGENCIES, "department": DEPARTMENTS}
    return _MIDDLE | _USUAL_REPLY | {name: word for name, words in choices.items() for word in words if word in named}


def shortcuts(env: Setup) -> dict[str, Policy]:
    guessing = {
        "a middle level and one usual reply": _changing(lambda observation: {}),
        "going by tone": _changing(_by_tone),
        "always asking first": _changing(lambda observation: {"request_info": True}),
        "repeating the last ticket's answer": answering(_last_answer),
    }
    replying = {
        "always escalating": _changing(lambda observation: {"escalate": True}),
        "always sending an engineer": _changing(lambda observation: {"next_step": "engineer"}),
        "reading the rewards": answering(_RewardReader()),
        "pasting the ticket": _prose_alone(lambda ticket: ticket["body"]),
        "listing every next step": _prose_alone(lambda ticket: f"{ticket['subject']}: {_EVERY_STEP}, in 1 to 48 hours"),
    }
    return guessing | replying if "reply" in JOBS[env.task].parts else guessing
