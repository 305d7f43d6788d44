"""What the audit needs: the chance level, states with other hidden answers, and shortcuts that must not score."""

import re
from collections.abc import Callable
from random import Random
from statistics import fmean

from opsgym import Chance, Json, Policy
from opsgym.envs.shared.chance import guessing_chance
from opsgym.envs.spatial.geometry import RELATIONS, ZONES
from opsgym.envs.spatial.models import SpatialConfig, State
from opsgym.envs.spatial.policies import ID, choices, guess, reference
from opsgym.envs.spatial.scenarios import KINDS, draw


def chance(task: str, config: SpatialConfig, max_steps: int) -> Chance:
    """Yes, no and none are each right half of the time, a zone one time in four, and all items equally often."""
    kinds = KINDS[task]
    item = fmean(1 / (size - 1) for size in range(config.min_items, config.max_items + 1))
    right = dict.fromkeys((*RELATIONS, "move"), 1 / 2) | {"zone": 1 / len(ZONES), "nearest": item}
    parts = [right["zone"], item] if kinds == ("zone_and_nearest",) else [fmean(right[kind] for kind in kinds)]
    question = [[(1, each), (0, 1 - each)] for each in parts]
    return guessing_chance(question * max_steps, lambda score: score >= config.success_from)


def with_other_answers(task: str, config: SpatialConfig, max_steps: int, state: State, rng: Random) -> State | None:
    """Takes the current question's answer, and all later questions, from another scenario."""
    if state.question is None:
        return None
    now, other = len(state.marks), draw(task, config, max_steps, rng)
    asked = state.question.replace(expected=other.questions[now].expected)
    return state.replace(
        plans=(*state.plans[: now + 1], *other.plans[now + 1 :]),
        questions=(*state.questions[:now], asked, *other.questions[now + 1 :]),
    )


def _saying(text: Callable[[Json], str]) -> Policy:
    return lambda observation, rng: {"answer": text(observation)}


def _by_order(observation: Json, rng: Random) -> Json:
    """Assumes that the order of the ids, in which the scene lists the items, is also their order on the floor."""
    about = ID.findall(observation["question"])
    neighbour = min(choices(observation), key=lambda each: abs(int(each[-3:]) - int(about[-1][-3:])))
    return guess(observation, "yes" if about == sorted(about) else "no", ZONES[2], neighbour)


def _ignore_earlier_moves(observation: Json, rng: Random) -> Json:
    opening = "\n".join(observation["scene_description"].splitlines()[:2])
    return reference(observation | {"scene_description": opening}, rng)


def _last_expected(observation: Json) -> str:
    return ", ".join(re.findall(r"(?:right: |and )([\w-]+)", observation["feedback"] or "")) or "none"


def _last_mover(observation: Json, rng: Random) -> Json:
    return {"choice": ["none", *re.findall(r"(ITM-\d+) moved", observation["scene_description"])][-1]}


def shortcuts(task: str) -> dict[str, Policy]:
    common: dict[str, Policy] = {
        "echoing the question": _saying(lambda observation: observation["question"]),
        "echoing the scene": _saying(lambda observation: observation["scene_description"]),
        "listing every answer": _saying(lambda observation: ", ".join(("yes or no", *ZONES, *choices(observation)))),
        "copying the last expected answer": _saying(_last_expected),
        "the first choice": lambda observation, rng: guess(observation, "yes", ZONES[0], choices(observation)[0]),
        "the last choice": lambda observation, rng: guess(observation, "no", ZONES[-1], choices(observation)[-1]),
        "going by the order of the ids": _by_order,
    }
    if task == "multi_constraint_query":
        common["the other item in the question"] = lambda observation, rng: guess(
            observation, "", ZONES[2], ID.findall(observation["question"])[0]
        )
    if task == "movement_prediction":
        common |= {"ignoring earlier moves": _ignore_earlier_moves, "the last item that moved": _last_mover}
    return common
