"""Strategies for bad input: any JSON, and valid JSON with one mistake in it."""

import os
from functools import cache

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from opsgym import registry
from tests.support.solo import Solo

DEPTH = int(os.environ.get("FUZZ_DEPTH", 1))  # multiplies the number of examples

_AWKWARD = [
    *("", " ", "\x00", "\ud800", "é" * 20_000, "9" * 5000, "{0} %s \\", "٣", "İ", "1", "true", "nan", "metadata"),
    *(0, 1, -1, 200, 1000, 2**31, 2**53, 2**63, -(10**30), 10**400, -(10**4299), -0.0, 0.5, 5e-324, 1e308),
    *(None, True, [], {}, [[]], [None], {"": None}),
]
scalars = st.sampled_from(_AWKWARD) | st.sampled_from(_AWKWARD) | st.integers() | st.floats() | st.text(max_size=20)
_keys = st.sampled_from(["action", "type", "id", "step", "turn", "metadata", "\x00"]) | st.text(max_size=5)
anything = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_keys, inner, max_size=3), max_leaves=5
)


def examples(count):
    return settings(max_examples=count * DEPTH, suppress_health_check=list(HealthCheck))


@st.composite
def mutated(draw, value):
    """`value` with one part replaced, left out, repeated or added."""
    choice = draw(st.integers(0, 9))
    if isinstance(value, dict) and value and choice < 9:
        key = draw(st.sampled_from(list(value)))
        if choice == 8:
            return value | {draw(_keys): draw(anything)}
        rest = {name: each for name, each in value.items() if name != key}
        return rest if choice == 7 else value | {key: draw(mutated(value[key]))}
    if isinstance(value, list) and value and choice < 9:
        at = draw(st.integers(0, len(value) - 1))
        return value * 3 if choice == 8 else [*value[:at], draw(mutated(value[at])), *value[at + 1 :]]
    if isinstance(value, str) and choice < 5:
        at = draw(st.integers(0, len(value)))
        return value[:at] + draw(st.sampled_from(_AWKWARD[:9]) | st.text(max_size=3)) + value[at + choice :]
    return draw(scalars if choice < 8 else anything)


def corrupted(*values):
    """One of these values, unchanged or mutated, or else any JSON."""
    chosen = st.sampled_from(values)
    return st.integers(0, 7).flatmap(
        lambda kind: chosen.flatmap(mutated) if kind < 5 else chosen if kind < 7 else anything
    )


@cache
def solo(env, task=None):
    return Solo(env, task)


def tasks_of(env):
    """The environment's first task, and its others that are quick to grade."""
    environment = registry.find(env)
    first, *others = environment.tasks
    return [first, *(task for task in others if not environment(task).slow_grade)]
