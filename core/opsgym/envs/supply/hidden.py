"""For the audit: what a blind guess can expect, and what else the hidden answers could have been."""

from random import Random

from opsgym.environment import Chance
from opsgym.envs.supply import scenarios
from opsgym.envs.supply.grading import NAIVE_SCORE
from opsgym.envs.supply.models import Setup, State
from opsgym.envs.supply.views import FORECAST_ROUNDS


def chance(env: Setup) -> Chance:
    """Accepting every order takes no judgement, and the scale is built to put it at this score."""
    return Chance(score=NAIVE_SCORE, success_rate=0)


def with_other_answers(env: Setup, state: State, rng: Random) -> State | None:
    """A world that differs only in what is still to come."""
    world, now = state.world, state.network.round
    if now >= world.rounds:
        return None
    if now < world.forecast.first - FORECAST_ROUNDS:
        world = world.replace(forecast=world.forecast.replace(factor=world.forecast.factor + 1))
    known = tuple(order for order in world.orders if order.placed <= now)
    return state.replace(
        world=world.replace(orders=scenarios.draw_orders(rng, world, len(world.orders), known, now + 1))
    )
