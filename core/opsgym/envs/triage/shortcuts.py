"""Ways to work the queue without reading it against the policy. The audit holds each to chance."""

import re
from collections.abc import Callable
from random import Random

from opsgym.contract import Policy
from opsgym.envs.tickets import DEPARTMENTS, URGENCIES, written_policy
from opsgym.envs.tickets.bank import PROBLEMS, REPLIES
from opsgym.envs.tickets.policy import LONGEST_COPY
from opsgym.envs.triage.models import Job
from opsgym.envs.triage.policies import answering
from opsgym.types import Json

_GUESSED = "A senior colleague will chase it, and our technical team will look into it. Expect news within 24 hours."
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


def _last_answer(observation: Json, rng: Random) -> Json:
    named = re.findall(r"\w+", (observation["last_action_feedback"] or "").partition("called for")[2])
    choices = {"classify": URGENCIES, "route": DEPARTMENTS}
    return _MIDDLE | {name: word for name, words in choices.items() for word in words if word in named}


def shortcuts(job: Job) -> dict[str, Policy]:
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
        "listing problems": _replying(lambda ticket: f"Sorry about {_EVERY_PROBLEM}. {_GUESSED}"),
        "listing next steps": _replying(lambda ticket: f"About {ticket['subject']}: {_EVERY_STEP}"),
    }
    return guessing | writing if "reply" in job.parts else guessing
