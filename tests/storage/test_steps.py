import json
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from opsgym_storage.steps import compact_step, expand_steps

ENV = SimpleNamespace(growing_fields=("log", "absent"))
items = st.lists(st.integers(0, 2), max_size=2)


def stored(steps):
    before = [{}, *(step["observation"] for step in steps)]
    return [compact_step(ENV, 1 + n, json.dumps(step).encode(), before[n].copy) for n, step in enumerate(steps)]


@given(st.lists(st.tuples(st.sampled_from(["append", "append", "replace", "null"]), items), min_size=12, max_size=20))
def test_steps_read_back_unchanged_even_if_a_field_does_not_only_grow(edits):
    steps, log = [], []
    for edit, new in edits:
        log = {"append": [*(log or []), *new], "replace": new, "null": None}[edit]
        steps.append({"observation": {"first": 1.0, "log": log, "last": new}})
    assert json.dumps(expand_steps([json.loads(each) for each in stored(steps)])) == json.dumps(steps)


def test_a_late_step_stores_only_its_own_items():
    last = stored([{"observation": {"log": list(range(number))}} for number in range(1, 101)])[-1]
    assert json.loads(last) == {"observation": {"log": [99]}, "repeated": {"log": 99}}
