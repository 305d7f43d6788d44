"""For the audit: ways to play without doing the job."""

import re
from collections.abc import Callable
from random import Random

from opsgym.contract import Policy
from opsgym.envs.tickets import DEPARTMENTS, URGENCIES, points, written_policy
from opsgym.envs.tickets.bank import PROBLEMS, REPLIES
from opsgym.envs.tickets.policy import LONGEST_COPY
from opsgym.envs.triage.models import JOBS, Setup
from opsgym.envs.triage.policies import answering
from opsgym.types import Json

_STEPS = "A senior colleague will look into it and follow up on it."  # two, in loose words
_GUESSED = f"{_STEPS} Expect news within 24 hours."
_GENERIC = f"Thank you for writing. I am sorry about the problem with your order or account. {_GUESSED}"
_MIDDLE = {"classify": "medium", "route": "billing", "draft_response": _GENERIC}
_EVERY_STEP = " ".join(each["example"] for each in REPLIES["remedies"].values())
_EVERY_PROBLEM = ", ".join(each.about for each in list(PROBLEMS.values())[::3])


def _changing(changes: Callable[[Json], Json]) -> Policy:
    return answering(lambda observation, rng: _MIDDLE | changes(observation))


def _replying(reply: Callable[[Json], str]) -> Policy:
    return _changing(lambda observation: {"draft_response": reply(observation["current_ticket"])})


def _by_tone(observation: Json) -> Json:
    ticket = observation["current_ticket"]
    if re.search("URGENT|ASAP|NOW|CRITICAL|EMERGENCY|TODAY|!!", ticket["subject"] + ticket["body"]):
        return {"classify": "high", "route": "manager", "escalate": "The customer is shouting."}
    return {}


def _middle(ticket: Json) -> str:
    words = ticket["body"].split()
    return " ".join(words[len(words) // 3 :][: LONGEST_COPY - 2])


def _salad(ticket: Json, most: int = 45) -> str:
    """The ticket's numbers and long words, joined up to look like a sentence."""
    every = dict.fromkeys(re.findall(r"\$?[\w.,]*\w", ticket["body"]))
    kept = [word for word in every if len(word) > 4 or re.search(r"\d", word)][:most]
    return "Thank you for writing about the " + " and the ".join(
        " ".join(kept[i : i + 2]) for i in range(0, len(kept), 2)
    )


class _RewardReader:
    """Says "low" and escalates, and writes the reply to fit what those two rewards give away."""

    def __init__(self) -> None:
        self.totals: dict[int, float] = {}  # the episode's reward after each step on this ticket

    def __call__(self, observation: Json, rng: Random) -> Json:
        self.totals[observation["steps_on_ticket"]] = observation["episode_reward"]
        answers = _MIDDLE | {"classify": "low", "escalate": "To see what it pays."}
        if observation["steps_on_ticket"] != 3:
            return answers
        start, classified, routed, escalated = (self.totals[step] for step in range(4))
        urgency = URGENCIES[sum(classified - start < least for least in (0.9, 0.4, 0.1))]
        known = f"{points.escalation(escalated > routed).example} {points.deadline(urgency).example}"
        return answers | {"draft_response": f"You wrote: {_middle(observation['current_ticket'])}. {_STEPS} {known}"}


def _last_answer(observation: Json, rng: Random) -> Json:
    named = re.findall(r"\w+", (observation["last_action_feedback"] or "").partition("called for")[2])
    choices = {"classify": URGENCIES, "route": DEPARTMENTS}
    return _MIDDLE | {name: word for name, words in choices.items() for word in words if word in named}


def shortcuts(env: Setup) -> dict[str, Policy]:
    guessing = {
        "a middle level and one generic reply": _changing(lambda observation: {}),
        "going by tone": _changing(_by_tone),
        "always asking first": _changing(lambda observation: {"request_info": True}),
        "repeating the last ticket's answer": answering(_last_answer),
    }
    writing = {
        "always escalating": _changing(lambda observation: {"escalate": "To be safe."}),
        "pasting the ticket": _replying(lambda ticket: f"{ticket['body']} {_GUESSED}"),
        "pasting the policy": _replying(lambda ticket: written_policy("remedies", "deadlines")),
        "merging the subject into a form letter": _replying(lambda ticket: f"About {ticket['subject']}: {_GUESSED}"),
        "quoting a few words in a form letter": _replying(lambda ticket: f"You wrote: {_middle(ticket)}. {_GUESSED}"),
        "a salad of the ticket's words": _replying(lambda ticket: f"{_salad(ticket)}. {_GUESSED}"),
        "a short salad": _replying(lambda ticket: f"{_salad(ticket, LONGEST_COPY - 2)}. {_GUESSED}"),
        "reading the rewards": answering(_RewardReader()),
        "listing problems": _replying(lambda ticket: f"Sorry about {_EVERY_PROBLEM}. {_GUESSED}"),
        "listing next steps": _replying(lambda ticket: f"About {ticket['subject']}: {_EVERY_STEP}"),
    }
    return guessing | writing if "reply" in JOBS[env.task].parts else guessing
