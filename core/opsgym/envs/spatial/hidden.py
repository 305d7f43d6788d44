"""For the audit: what a blind guess can expect, and what else the hidden answers could have been."""

from random import Random
from statistics import fmean

from opsgym.environment import Chance
from opsgym.envs.shared.chance import guessing_chance
from opsgym.envs.spatial.geometry import RELATIONS, ZONES
from opsgym.envs.spatial.models import Setup, State
from opsgym.envs.spatial.scenarios import KINDS, draw
from opsgym.types import Json


def chance(env: Setup) -> Chance:
    """Yes, no and none are each right half of the time, a zone one time in four, and the other items equally often."""
    config, kinds = env.config, KINDS[env.task]
    item = fmean(1 / (size - 1) for size in range(config.min_items, config.max_items + 1))
    right = dict.fromkeys((*RELATIONS, "move"), 1 / 2) | {"zone": 1 / len(ZONES), "nearest": item}
    parts = [right["zone"], item] if kinds == ("zone_and_nearest",) else [fmean(right[kind] for kind in kinds)]
    question = [[(1, each), (0, 1 - each)] for each in parts]
    return guessing_chance(question * env.max_steps, lambda score: score >= config.success_from)


def with_other_answers(env: Setup, state: State, rng: Random) -> State | None:
    """The answer key of the open question, and all that comes after it, taken from another scenario."""
    if state.question is None:
        return None
    now, other = len(state.marks), draw(env, rng)
    asked = state.question.replace(expected=other.questions[now].expected)
    return state.replace(
        plans=(*state.plans[: now + 1], *other.plans[now + 1 :]),
        questions=(*state.questions[:now], asked, *other.questions[now + 1 :]),
    )


def with_prose(env: Setup, action: Json, text: str) -> Json:
    return action | {"answer": text} if any(map(action.get, ("choice", "zone", "nearest"))) else action
