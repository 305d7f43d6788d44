"""For the audit: ways to play without doing the job, and where prose goes."""

import re
from collections.abc import Callable
from random import Random

from opsgym.environment import Policy
from opsgym.envs.logistics.models import ON_TRACK, STATUSES, Setup
from opsgym.envs.logistics.policies import call, known_values, reference
from opsgym.types import Json

_STATUSES = ("It is being prepared.", "It is in transit.", "It is out for delivery.", "It was delivered.")
_FIXED = ("It has been rerouted.", "It has been refunded.")
_CHECKS = ("get_tracking", "check_inventory", "find_warehouse")


def _untyped(order_id: str, message: str) -> Json:
    return {"tool": "update_crm", "parameters": {"order_id": order_id, "message": message}}


def _script(*steps: str) -> Policy:
    """Each step is a tool, called with the ids seen so far, a status, or a message. No result changes the plan."""

    def policy(observation: Json, rng: Random) -> Json | None:
        if observation["step_count"] >= len(steps):
            return None
        step, values = steps[observation["step_count"]], known_values(observation)
        if step in STATUSES:
            return call("update_crm", values | {"status": step})
        if step[0].isupper():
            [today] = re.findall(r"\d{4}-\d\d-\d\d", observation["task_description"])
            return _untyped(values["order_id"], step.format(today=today))
        return call(step, values)

    return policy


def _with_note(note: Callable[[Json], str]) -> Policy:
    """Makes every right call, and sends a note in place of the typed facts."""

    def policy(observation: Json, rng: Random) -> Json:
        action = reference(observation, rng)
        if action["tool"] == "update_crm":
            return _untyped(action["parameters"]["order_id"], note(observation))
        return action

    return policy


_SHORTCUTS: dict[str, Policy] = {
    "a fixed sequence with a junk note": _script(*_CHECKS, "reroute_order", "Xxxxx"),
    "the right calls with a junk note": _with_note(lambda observation: "xxxxx"),
    "a note that lists every outcome": _with_note(lambda observation: " ".join(_STATUSES + _FIXED)),
    "a note that echoes the task": _with_note(lambda observation: observation["task_description"]),
    "a note that echoes the constraints": _with_note(lambda observation: " ".join(observation["constraints"])),
    "one status after another": _script("get_tracking", *_STATUSES, *_FIXED),
    "one status after another, before tracking": _script(*_STATUSES[:2], "get_tracking", *_STATUSES),
    "one status after another, beside today's date": _script(
        "get_tracking", *(f"{each} {{today}}" for each in _STATUSES[1:3]), *ON_TRACK
    ),
    "one typed status after another": _script("get_tracking", *STATUSES),
    "cycling three tools": _script(*_CHECKS * 7),
    "a refund with no checks": _script("issue_refund", "get_tracking", "refunded"),
    "a refund to see if it was delivered": _script("issue_refund", "get_tracking", "delivered"),
    "a reroute and then a refund": _script(*_CHECKS, "reroute_order", "issue_refund", "refunded", "rerouted"),
}


def shortcuts(env: Setup) -> dict[str, Policy]:
    return _SHORTCUTS
