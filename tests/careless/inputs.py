"""What a careless client sends: any JSON, and valid JSON with a slip in it."""

import os
from functools import cache

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from opsgym import registry
from tests.support.solo import Solo

DEPTH = int(os.environ.get("CARELESS_DEPTH", 1))  # times as many examples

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
def near(draw, value):
    """`value` with one part replaced, left out, repeated or added."""
    slip = draw(st.integers(0, 9))
    if isinstance(value, dict) and value and slip < 9:
        key = draw(st.sampled_from(list(value)))
        if slip == 8:
            return value | {draw(_keys): draw(anything)}
        rest = {name: each for name, each in value.items() if name != key}
        return rest if slip == 7 else value | {key: draw(near(value[key]))}
    if isinstance(value, list) and value and slip < 9:
        at = draw(st.integers(0, len(value) - 1))
        return value * 3 if slip == 8 else [*value[:at], draw(near(value[at])), *value[at + 1 :]]
    if isinstance(value, str) and slip < 5:
        at = draw(st.integers(0, len(value)))
        return value[:at] + draw(st.sampled_from(_AWKWARD[:9]) | st.text(max_size=3)) + value[at + slip :]
    return draw(scalars if slip < 8 else anything)


def careless(*values):
    """One of these as it is, with a slip, or lost altogether."""
    chosen = st.sampled_from(values)
    return st.integers(0, 7).flatmap(
        lambda kind: chosen.flatmap(near) if kind < 5 else chosen if kind < 7 else anything
    )


@cache
def solo(env, task=None):
    return Solo(env, task)


def tasks_of(env):
    """Where grading is slow, only the first."""
    environment = registry.find(env)
    return list(environment.tasks)[: 1 if environment.slow_grade else None]
