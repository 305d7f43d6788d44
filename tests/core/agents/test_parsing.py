import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsgym import InvalidInput, registry
from opsgym.agents.parsing import action_in_call, action_in_text
from opsgym.envs.logistics import Logistics
from tests.support.api import TELL, TRACK
from tests.support.model import as_call, call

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
        '{"name": "get_tracking", "parameters": {"order_id": "ORD-88421"}}',
        '<|python_tag|>{"type": "function", "name": "get_tracking", "parameters": {"order_id": "ORD-88421"}}',
        '{"type": "function", "function": "get_tracking", "parameters": {"order_id": "ORD-88421"}}',
        json.dumps(as_call(TRACK)),
        '[TOOL_CALLS][{"name": "get_tracking", "arguments": {"order_id": "ORD-88421"}, "id": "a1"}]',
        '[TOOL_CALLS]get_tracking[ARGS]{"order_id": "ORD-88421"}',
        'Checking. <function=get_tracking>{"order_id": "ORD-88421"}</function>',
        '[get_tracking(order_id="ORD-88421")]',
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


@pytest.mark.parametrize(
    "name",
    [
        '"get_tracking"',
        " get_tracking\n",
        "`get_tracking`()",
        "functions.get_tracking:0",
        "get_tracking<|channel|>commentary",
        "<function=get_tracking>",
        "[TOOL_CALLS]get_tracking",
    ],
)
def test_debris_round_an_exact_name_is_ignored(name):
    assert action_in_call(Logistics(), as_call(TRACK | {"tool": name})) == TRACK


@pytest.mark.parametrize("name", ["get_tracking2", "Get_Tracking", "get tracking", "not get_tracking", "<" * 200])
def test_a_name_that_is_not_exact_is_not_guessed(name):
    assert action_in_call(Logistics(), call(name, "{}"))["tool"] == name


def test_null_in_an_optional_field_means_left_out():
    center = registry.find("supply")().seats()["center"]
    buy = {"central_procurements": [{"sku": "fresh_milk", "units": 2}]}
    text = json.dumps(buy | {"central_liquidations": None})
    assert action_in_text(center, text) == action_in_call(center, call("act", text)) == buy
    assert center.action_type.model_validate_json(text) == center.action_type(**buy)  # as from any other caller

    tell = as_call(TELL | {"parameters": {"order_id": None, "message": None}})
    assert action_in_call(Logistics(), tell)["parameters"] == {"order_id": None}  # which is required


prose = st.text(st.characters(exclude_characters="{<"))


@given(prose, prose)
def test_prose_around_an_action_never_hides_it(before, after):
    assert action_in_text(Logistics(), before + ACTION + after) == TRACK
