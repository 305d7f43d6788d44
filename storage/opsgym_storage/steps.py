"""The stored form of an episode's steps, which is the same in Redis and SQL.

An observation may repeat a list that grows with each step, so storing each one whole takes quadratic space. A stored
step with `"repeated": {"action_history": 17}` leaves out that list's first 17 items, which are all of the same list in
the step before. Reading puts them back and needs no environment.
"""

from collections.abc import Callable
from itertools import pairwise

from pydantic_core import from_json, to_json

from opsgym.environment import AnyEnvironment
from opsgym.types import Json

_WHOLE_STEPS = 10  # the first steps have little to repeat, so compacting them would only slow short episodes


def compact_step(env: AnyEnvironment, number: int, encoded: bytes, previous_observation: Callable[[], Json]) -> bytes:
    """The stored form of an encoded `Step`. A list that does not start with the previous one is stored whole."""
    if number <= _WHOLE_STEPS or not env.growing_fields:
        return encoded
    step, previous = from_json(encoded), previous_observation()
    for name in env.growing_fields:
        before, now = previous.get(name), step["observation"].get(name)
        if isinstance(before, list) and isinstance(now, list) and now[: len(before)] == before:
            step["observation"][name] = now[len(before) :]
            step.setdefault("repeated", {})[name] = len(before)
    return to_json(step)


def expand_steps(steps: list[Json]) -> list[Json]:
    """Restores, in place, the whole observations of an episode's stored steps."""
    for previous, step in pairwise(steps):
        for name, count in step.pop("repeated", {}).items():
            step["observation"][name][:0] = previous["observation"][name][:count]
    return steps
