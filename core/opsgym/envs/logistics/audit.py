"""What the audit needs: the chance level, states with other hidden answers, and shortcuts that must not score."""

import re
from collections.abc import Callable
from random import Random
from statistics import fmean

from opsgym import Chance, Json, Policy, Scenario
from opsgym.envs.logistics import scenarios
from opsgym.envs.logistics.models import ON_TRACK, PATHS, STATUSES, Fix, State
from opsgym.envs.logistics.policies import call, known_values, reference


def chance(task: str) -> Chance:
    """A blind agent can guess the status of an order that is on track, but not the product id that a fix needs.

    When it fails, it is still given the credit for every call before the message.
    """

    def expected(fix: Fix | None) -> Chance:
        success = 0 if fix else 1 / len(ON_TRACK)
        calls = 1 - 1 / len(PATHS[fix])
        return Chance(success + (1 - success) * 0.4 * (calls + calls) / 3, success)

    cases = [expected(fix) for fix in scenarios.FIXES[task]]
    return Chance(fmean(each.score for each in cases), fmean(each.success_rate for each in cases))


def with_other_answers(state: State, rng: Random) -> State | None:
    """Swaps in another order with the same id if it is not yet tracked, and other stock if that is not yet checked."""
    if state.stock_checked or any(_can_lose_success(each["tool"]) for each in state.history):
        return None
    order = state.order
    if not state.tracked:
        other = scenarios.generate(Scenario("logistics", "order_exception", "train", rng.getrandbits(32)))
        order = other.order.replace(order_id=order.order_id, customer_id=order.customer_id)
    plenty = rng.choice((1, 25))
    stock = {each.warehouse_id: rng.randrange(plenty) for each in state.inventory.warehouses}
    world = scenarios.initial_state(state.today, order, stock, state.sentiment)
    return state.replace(fix=world.fix, original=order, order=order, inventory=world.inventory)


def _can_lose_success(tool: str | None) -> bool:
    """These tools fail the episode in some scenarios if used before the checks, so their reply reveals hidden state."""
    return tool in ("reroute_order", "issue_refund", "update_crm")


_STATUS_SENTENCES = ("It is being prepared.", "It is in transit.", "It is out for delivery.", "It was delivered.")
_FIX_SENTENCES = ("It has been rerouted.", "It has been refunded.")
_CHECKS = ("get_tracking", "check_inventory", "find_warehouse")


def _untyped(order_id: str, message: str) -> Json:
    return {"tool": "update_crm", "parameters": {"order_id": order_id, "message": message}}


def _script(*steps: str) -> Policy:
    """A policy that ignores all results. Each step names a tool to call, a status to send, or a message to send."""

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
    """A policy that makes every right call, but sends a note instead of the typed fields."""

    def policy(observation: Json, rng: Random) -> Json:
        action = reference(observation, rng)
        if action["tool"] == "update_crm":
            return _untyped(action["parameters"]["order_id"], note(observation))
        return action

    return policy


SHORTCUTS: dict[str, Policy] = {
    "a fixed sequence with a junk note": _script(*_CHECKS, "reroute_order", "Xxxxx"),
    "the right calls with a junk note": _with_note(lambda observation: "xxxxx"),
    "a note that lists every outcome": _with_note(lambda observation: " ".join(_STATUS_SENTENCES + _FIX_SENTENCES)),
    "a note that echoes the task": _with_note(lambda observation: observation["task_description"]),
    "a note that echoes the constraints": _with_note(lambda observation: " ".join(observation["constraints"])),
    "one status after another": _script("get_tracking", *_STATUS_SENTENCES, *_FIX_SENTENCES),
    "one status after another, before tracking": _script(*_STATUS_SENTENCES[:2], "get_tracking", *_STATUS_SENTENCES),
    "one status after another, beside today's date": _script(
        "get_tracking", *(f"{each} {{today}}" for each in _STATUS_SENTENCES[1:3]), *ON_TRACK
    ),
    "one typed status after another": _script("get_tracking", *STATUSES),
    "cycling three tools": _script(*_CHECKS * 7),
    "a refund with no checks": _script("issue_refund", "get_tracking", "refunded"),
    "a refund to see if it was delivered": _script("issue_refund", "get_tracking", "delivered"),
    "a reroute and then a refund": _script(*_CHECKS, "reroute_order", "issue_refund", "refunded", "rerouted"),
}
