"""Any environment as an Inspect task: `inspect eval opsgym/environment -T env=NAME`."""

import json
from collections.abc import Iterator
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    ModelOutput,
    get_model,
)
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolCall, ToolInfo

from opsgym import registry
from opsgym.adapters.rollout import Rollout, Scenarios
from opsgym.api.episodes import Turn, Usage
from opsgym.providers.chat import tool_call
from opsgym.providers.endpoint import Answer
from opsgym.providers.errors import ContextOverflow
from opsgym.types import Json
from opsgym.validation import parse

_GRADE = "opsgym:grade"  # its key in a sample's store


@task
def environment(
    env: str, tasks: str | list[str] | None = None, system_prompt: str | None = None, **settings: Any
) -> Task:
    """One sample for each task and seed. `settings` are the other fields of `Scenarios`."""
    named = [tasks] if isinstance(tasks, str) else tasks or []
    scenarios, rules = parse(Scenarios, {"env": env, "tasks": named, **settings}, "task"), registry.find(env)
    samples = [
        Sample(rules.tasks[name].description, id=f"{name}/{seed}", metadata={"task": name, "seed": seed})
        for name, seed in scenarios.each()
    ]
    return Task(samples, solver=play(scenarios.model_dump(), system_prompt), scorer=grade(), version=rules.version)


@solver
def play(scenarios: Json, system_prompt: str | None) -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        replies: list[ChatMessageAssistant] = []

        async def ask(request: Json) -> Answer:
            earlier = iter(replies)
            state.messages = [_message(each, earlier) for each in request["messages"]]
            tools = [ToolInfo(**each["function"]) for each in request.get("tools", ())]
            state.output = await get_model().generate(state.messages, tools)
            if state.output.stop_reason == "model_length":
                raise ContextOverflow(state.output.completion)
            replies.append(state.output.message)
            state.messages.append(state.output.message)
            return _answer(state.output)

        sample = state.metadata
        rollout = Rollout(Scenarios(**scenarios), sample["task"], sample["seed"], str(state.model), system_prompt)
        await rollout.play(ask, lambda grade: state.store.set(_GRADE, grade))
        return state

    return solve


@scorer(metrics=[mean(), stderr()])
def grade() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        found = state.store.get(_GRADE)
        why = "\n".join(cause["message"] for cause in found.get("causes", ()))
        return Score(value=found["score"], explanation=why or None, metadata=found)

    return score


def _message(message: Json, replies: Iterator[ChatMessageAssistant]) -> ChatMessage:
    content = message["content"] or ""
    if message["role"] == "tool":
        return ChatMessageTool(content=content, tool_call_id=message["tool_call_id"])
    if message["role"] != "assistant":
        return (ChatMessageSystem if message["role"] == "system" else ChatMessageUser)(content=content)
    calls = [
        ToolCall(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
        for call in message.get("tool_calls", ())
    ]
    reply = next(replies)  # its content has the reasoning, which some providers need back
    return reply.model_copy(update={"content": reply.content or content, "tool_calls": calls or None})


def _answer(output: ModelOutput) -> Answer:
    # Inspect keeps only the error of arguments that did not parse, and as text that error is unreadable too.
    calls = [
        tool_call(each.id, each.function, each.parse_error or each.arguments)
        for each in output.message.tool_calls or ()
    ]
    finish_reason = "length" if output.stop_reason == "max_tokens" else output.stop_reason
    turn, usage = (
        Turn(content=output.message.text, tool_calls=calls or None, finish_reason=finish_reason),
        Usage(requests=1),
    )
    if used := output.usage:
        usage.cached_tokens, usage.cache_write_tokens = used.input_tokens_cache_read, used.input_tokens_cache_write
        usage.prompt_tokens = used.input_tokens + (usage.cached_tokens or 0) + (usage.cache_write_tokens or 0)
        usage.completion_tokens, usage.reasoning_tokens = used.output_tokens, used.reasoning_tokens
    return turn, usage
