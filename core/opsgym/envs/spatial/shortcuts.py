"""For the audit: ways to play without doing the job, and where prose goes."""

import re
from collections.abc import Callable
from random import Random

from opsgym.environment import Policy
from opsgym.envs.spatial.geometry import ZONES
from opsgym.envs.spatial.models import Setup
from opsgym.envs.spatial.policies import ID, choices, guess, reference
from opsgym.types import Json


def _saying(text: Callable[[Json], str]) -> Policy:
    return lambda observation, rng: {"answer": text(observation)}


def _by_order(observation: Json, rng: Random) -> Json:
    """Takes the order of the ids, which is the order of the scene, for the order on the floor."""
    about = ID.findall(observation["question"])
    neighbour = min(choices(observation), key=lambda each: abs(int(each[-3:]) - int(about[-1][-3:])))
    return guess(observation, "yes" if about == sorted(about) else "no", ZONES[2], neighbour)


def _forgetful(observation: Json, rng: Random) -> Json:
    opening = "\n".join(observation["scene_description"].splitlines()[:2])
    return reference(observation | {"scene_description": opening}, rng)


def _last_expected(observation: Json) -> str:
    return ", ".join(re.findall(r"(?:right: |and )([\w-]+)", observation["feedback"] or "")) or "none"


def _last_mover(observation: Json, rng: Random) -> Json:
    return {"choice": ["none", *re.findall(r"(ITM-\d+) moved", observation["scene_description"])][-1]}


def shortcuts(env: Setup) -> dict[str, Policy]:
    common: dict[str, Policy] = {
        "echoing the question": _saying(lambda observation: observation["question"]),
        "echoing the scene": _saying(lambda observation: observation["scene_description"]),
        "listing every answer": _saying(lambda observation: ", ".join(("yes or no", *ZONES, *choices(observation)))),
        "copying the last expected answer": _saying(_last_expected),
        "the first choice": lambda observation, rng: guess(observation, "yes", ZONES[0], choices(observation)[0]),
        "the last choice": lambda observation, rng: guess(observation, "no", ZONES[-1], choices(observation)[-1]),
        "going by the order of the ids": _by_order,
    }
    if env.task == "multi_constraint_query":
        common["the other item in the question"] = lambda observation, rng: guess(
            observation, "", ZONES[2], ID.findall(observation["question"])[0]
        )
    if env.task == "movement_prediction":
        common |= {"ignoring earlier moves": _forgetful, "the last item that moved": _last_mover}
    return common
