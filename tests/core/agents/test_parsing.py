import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsgym import InvalidInput
from opsgym.agents.parsing import action_in_text
from opsgym.envs.logistics import Logistics
from tests.support.api import TELL, TRACK

ACTION, OTHER = json.dumps(TRACK), json.dumps(TELL)


@pytest.mark.parametrize(
    "text",
    [
        ACTION,
        f"```json\n{json.dumps(TRACK, indent=2)}\n```",
        f'Given {{braces}} and {{"status": "unknown"}}, I choose {ACTION}. Done.',
        f"{ACTION}\nTo repeat: {ACTION}",
        f"<think>Perhaps {OTHER}</think>{ACTION}",
        f"Perhaps {OTHER}</think>{ACTION}",
        f'{{"action": {ACTION}}}',
        '<tool_call>{"name": "get_tracking", "arguments": {"order_id": "ORD-88421"}}</tool_call>',
    ],
)
def test_the_action_is_found_wherever_it_stands(text):
    assert action_in_text(Logistics(), text) == TRACK


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no JSON action"),
        (ACTION[:-1], "no JSON action"),
        (f"<think>{ACTION}", "no JSON action"),
        ('{"a":' * 5000, "no JSON action"),
        ('{"' * 500_000, "over 500 JSON objects"),
        ("{}" * 500_000, "over 500 JSON objects"),
        (json.dumps({"tool": [1] * 50_000}), "max_json_values"),
        (f"{ACTION} or {OTHER}", "several different"),
        ('{"tool": "get_tracking", "order_id": "ORD-88421"}', "unknown field 'order_id'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_turn_without_one_clear_action_says_why(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        action_in_text(Logistics(), text)


prose = st.text(st.characters(exclude_characters="{<"))


@given(prose, prose)
def test_prose_around_an_action_never_hides_it(before, after):
    assert action_in_text(Logistics(), before + ACTION + after) == TRACK
