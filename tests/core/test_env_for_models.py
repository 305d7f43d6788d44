"""The parts of `Env` that an agent program uses: prompts, tools, tool calls and recorded turns."""

import json

import pytest
from anthropic.types import Message, ToolUseBlock
from openai.types.chat import ChatCompletion, ChatCompletionMessageFunctionToolCall
from openai.types.responses import ResponseFunctionToolCall

import opsgym
from opsgym import registry
from tests.support.api import TRACK, Api
from tests.support.model import as_call, completion
from tests.support.solo import Solo

ARGUMENTS = TRACK["parameters"]
TOOL_USE = {"type": "tool_use", "id": "1", "name": "get_tracking", "input": ARGUMENTS}
FUNCTION_CALL = {"type": "function_call", "call_id": "1", "name": "get_tracking", "arguments": json.dumps(ARGUMENTS)}
TOKENS = {"input_tokens": 100, "output_tokens": 10}


@pytest.fixture
def env():
    (env := opsgym.make("logistics")).reset()
    return env


@pytest.mark.parametrize("name", registry.names())
def test_the_baselines_tool_calls_get_its_grade_in_every_environment(name):
    solo = Solo(name)
    env = opsgym.make(name)
    assert env.reset() == env.observation and env.rules() == solo.rules.rules()
    for tool, arguments in solo.calls():
        assert not env.done
        env.call(tool, arguments)
    assert (env.done, env.grade(), env.observation) == (True, solo.grade, solo.observations[-1])
    assert [step["reward"] for step in env.steps] == solo.rewards


@pytest.mark.parametrize(
    "call",
    [
        ChatCompletionMessageFunctionToolCall(**as_call(TRACK)),
        ResponseFunctionToolCall(**FUNCTION_CALL),
        ToolUseBlock(**TOOL_USE),
        {"name": "get_tracking", "args": ARGUMENTS},
    ],
)
def test_each_providers_tool_call_plays_the_same_step(env, call):
    other = env.fork()
    assert env.call(call) == other.call("get_tracking", json.dumps(ARGUMENTS))
    assert [step["action"] for step in env.steps] == [TRACK] and env.steps == other.steps


@pytest.mark.parametrize("arguments", ['{"order_id": ', "[]", {"order_id": "x" * 20_001}])
def test_a_malformed_call_is_an_invalid_step(env, arguments):
    env.call("get_tracking", arguments)
    assert [(step["action"], step["info"]["valid"]) for step in env.steps] == [(None, False)]


def test_a_call_after_the_end_plays_nothing_and_a_reset_forgets_the_steps(env):
    opening = env.prompt()
    answer = env.call("get_tracking", ARGUMENTS)
    assert env.prompt().startswith(opening) and env.prompt().endswith(answer)
    env.end()
    assert env.call("get_tracking", ARGUMENTS) and len(env.steps) == 1
    env.reset(seed=0)
    assert (env.steps, env.prompt()) == ([], opening)


def test_tools_come_in_each_apis_shape(env):
    [plain, *_] = env.tools("plain")
    assert env.tools()[0] == {"type": "function", "function": plain}
    assert env.tools("responses")[0] == {"type": "function", "strict": False, **plain}
    assert env.tools("messages")[0] == {"input_schema": plain.pop("parameters"), **plain}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda env: env.tools("openai"),
        lambda env: env.call({"tool": "get_tracking"}),
        lambda env: env.record(7),
        lambda env: env.record("Hello.", usage={"tokens": 5}),
    ],
)
def test_a_mistake_of_the_program_raises_and_costs_no_step(env, mistake):
    with pytest.raises(opsgym.InvalidInput):
        mistake(env)
    assert env.steps == []


@pytest.mark.parametrize(
    "response",
    [
        ChatCompletion.model_construct(**completion("Looking.", [as_call(TRACK)])[1]),
        {"output": [{"type": "message", "content": [{"text": "Looking."}]}, FUNCTION_CALL], "usage": TOKENS},
        Message(
            id="1",
            type="message",
            role="assistant",
            model="m",
            content=[{"type": "text", "text": "Looking."}, TOOL_USE],
            usage=TOKENS,
        ),
        {"content": "Looking.", "tool_calls": [{"name": "get_tracking", "args": ARGUMENTS}], "usage_metadata": TOKENS},
    ],
)
def test_a_server_stores_a_recorded_turn_and_sums_the_usage_since_the_last_step(local, response):
    with opsgym.make("logistics", url=local.url) as env, Api(local.url) as api:
        env.reset(seed=424242)
        env.record("Planning.", usage={"prompt_tokens": 1, "completion_tokens": 2})
        env.record(response)
        for _ in range(2):
            env.call("get_tracking", ARGUMENTS)
        first, second = api.episode(env._backend._last.id)["steps"]
    assert (first["turn"]["content"], first["turn"]["tool_calls"][0]["function"]["name"]) == (
        "Looking.",
        "get_tracking",
    )
    assert (first["usage"]["prompt_tokens"], first["usage"]["completion_tokens"]) == (101, 12)
    assert (second["turn"], second["usage"]) == (None, None)
