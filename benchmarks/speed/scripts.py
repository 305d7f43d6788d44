"""The episodes that every server is asked to play, with the reward that each step must get."""

from functools import cache
from typing import NamedTuple

import opsgym
from benchmarks.in_process.player import record
from opsgym.types import Json

TASK = "shipment_rerouting"


class Script(NamedTuple):
    seed: int
    moves: list[tuple[Json, float]]


@cache
def scripts() -> list[Script]:
    """The reference's five steps on each of a thousand scenarios."""
    env, found = opsgym.make("logistics", TASK, split="test"), []
    for seed, actions in enumerate(record("logistics", TASK, 1000)):
        env.reset(seed=seed)
        found.append(Script(seed, [(action, env.step(action)[1]) for action in actions if action]))
    return found
