"""The four built-in policies. The reference reads the hidden facts; the rest read observations alone."""

from collections.abc import Callable
from random import Random

from opsgym.environment import Policy, Privileged
from opsgym.envs.shared import end_at_once
from opsgym.envs.tickets import DEPARTMENTS, FIELD_SCHEMAS, URGENCIES, example_note, label, right_fields
from opsgym.envs.triage.models import ACTIONS, State
from opsgym.envs.triage.policies import baseline
from opsgym.types import Json


def next_action(available: list[str], answers: Json) -> Json:
    """The first action that `answers` calls for, or else the one that closes the ticket.

    `answers` has the actions' fields, and a true value under `request_info` and `escalate` if those are wanted.
    """
    optional = ("request_info", "escalate")
    name = next((each for each in available if each not in optional or answers.get(each)), available[-1])
    _, fields, note = ACTIONS[name]
    return {"action_type": name} | {each: answers[each] for each in (*fields, note) if each and each in answers}


def answering(answers: Callable[[Json, Random], Json]) -> Policy:
    """A policy that works through each ticket with the answers that it finds for an observation."""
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
    "baseline": answering(baseline.answers),
    "random": random,
    "noop": end_at_once,
}
