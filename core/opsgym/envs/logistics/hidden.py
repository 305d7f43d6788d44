"""For the audit: what a blind guess can expect, and what else the hidden answers could have been."""

from random import Random
from statistics import fmean

from opsgym.environment import Chance
from opsgym.envs.logistics import scenarios
from opsgym.envs.logistics.models import ON_TRACK, PATHS, Fix, Setup, State
from opsgym.types import Json, Scenario


def chance(env: Setup) -> Chance:
    """A blind player can guess the status of an order that is on track, and never the product id that a fix needs.

    Where it fails, it is granted the credit for every call before the message.
    """

    def expected(fix: Fix | None) -> Chance:
        success = 0 if fix else 1 / len(ON_TRACK)
        calls = 1 - 1 / len(PATHS[fix])
        return Chance(success + (1 - success) * 0.4 * (calls + calls) / 3, success)

    cases = [expected(fix) for fix in scenarios.FIXES[env.task]]
    return Chance(fmean(each.score for each in cases), fmean(each.success_rate for each in cases))


def with_other_answers(env: Setup, state: State, rng: Random) -> State | None:
    """Another order behind the same id until it is tracked, and other stock until that is checked."""
    if state.stock_checked or any(_stakes_success(each.tool) for each in state.history):
        return None
    order = state.order
    if not state.tracked:
        other = scenarios.generate(env, Scenario("logistics", "order_exception", "train", rng.getrandbits(32)))
        order = other.order.replace(order_id=order.order_id, customer_id=order.customer_id)
    plenty = rng.choice((1, 25))
    stock = {each.warehouse_id: rng.randrange(plenty) for each in state.inventory.warehouses}
    world = scenarios.opening(state.today, order, stock, state.sentiment)
    return state.replace(fix=world.fix, original=order, order=order, inventory=world.inventory)


def _stakes_success(tool: str | None) -> bool:
    """Acting before the checks forfeits success in some worlds, so the reply tells which world this is not."""
    return tool in ("reroute_order", "issue_refund", "update_crm")


def with_prose(env: Setup, action: Json, text: str) -> Json:
    parameters = action.get("parameters", {})
    if action["tool"] != "update_crm" or parameters.get("status") is None:
        return action
    return action | {"parameters": parameters | {"message": text}}


def prose_in(env: Setup, action: Json) -> list[str]:
    """A message is prose even in a call with no `status`, which `with_prose` leaves alone."""
    message = action.get("parameters", {}).get("message") if action["tool"] == "update_crm" else None
    return [message] if isinstance(message, str) and message.strip() else []
