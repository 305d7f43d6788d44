"""The four built-in policies. The reference reads the hidden facts; the rest read observations alone."""

from collections.abc import Callable
from random import Random

from opsgym.contract import Policy, Privileged
from opsgym.envs.shared import end_at_once
from opsgym.envs.tickets import DEPARTMENTS, URGENCIES, example_reply, label, points
from opsgym.envs.triage.grading import reply_points
from opsgym.envs.triage.models import ACTIONS, State
from opsgym.envs.triage.policies import baseline
from opsgym.types import Json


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


def random(observation: Json, rng: Random) -> Json:
    """Any available action, with any answer."""
    answers = {
        "classify": rng.choice(URGENCIES),
        "route": rng.choice(DEPARTMENTS),
        "escalate": "It may be serious.",
        "draft_response": f"Thank you for writing. {points.deadline(rng.choice(URGENCIES)).example}",
    }
    return next_action([rng.choice(observation["available_actions"])], answers)


POLICIES: dict[str, Policy | Privileged] = {
    "reference": Privileged(reference),
    "baseline": answering(baseline.answers),
    "random": random,
    "noop": end_at_once,
}
