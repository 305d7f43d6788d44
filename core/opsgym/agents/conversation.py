"""The chat that a model has had so far, rebuilt from the turns stored with its steps."""

import json

from opsgym.agents.reading import arguments_of, without_reasoning
from opsgym.contract import Interface
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.wire.episodes import Step, Turn

NO_REPLY = "(no reply)"


def calls_of(turn: Turn) -> list[Json]:
    """The tool calls that run. None do in a turn that was cut off."""
    return [] if turn.finish_reason == "length" else turn.tool_calls or []


def last_turn(steps: list[Step]) -> tuple[list[Json], list[Step]]:
    """The last turn's tool calls, and the steps played for that turn so far."""
    for index in reversed(range(len(steps))):
        if (turn := steps[index].turn) and not turn.continued:
            return calls_of(turn), steps[index:]
    return [], []


def history(steps: list[Step]) -> list[Json]:
    turns = [step.turn for step in steps if step.turn and not step.turn.continued]
    return [message for turn in turns for message in (*turn.prompt, _assistant(turn))]


def system(env: Interface, custom: str | None = None, *, native_tools: bool) -> Json:
    if native_tools:
        manner = "Act by calling the tools. A reply without a tool call wastes a step."
    else:
        # Shown a schema, a small model copies it. So examples take its place wherever the schema has some.
        schema = env.reply_schema()
        kind, shown = ("like this", schema["examples"]) if "examples" in schema else ("with this schema", [schema])
        manner = "\n".join(
            (f"Each reply must be exactly one action, as a JSON object {kind}:", *map(json.dumps, shown))
        )
    text = f"{env.rules()}\n\n{manner}"
    if custom:
        text = custom.replace("{rules}", text) if "{rules}" in custom else f"{custom.strip()}\n\n{text}"
    return {"role": "system", "content": text}


def opening(env: Interface, observation: Json, custom: str | None = None, *, native_tools: bool) -> list[Json]:
    first = {"role": "user", "content": env.describe(observation, None)}
    return [system(env, custom, native_tools=native_tools), first]


def with_complaint(messages: list[Json], view: str, steps: list[Step]) -> list[Json]:
    """A seat's request, which says so if its last reply could not be used."""
    rules, user = messages
    if steps and (last := steps[-1].turn) and last.views and view in last.views and last.views[view].error:
        user = user | {"content": f"About your last reply: {last.views[view].error}\n{user['content']}"}
    return [rules, user]


def answers(env: Interface, calls: list[Json], played: list[Step]) -> list[Json]:
    """The environment's answer to the last turn: one for each of its calls, or else a user message."""
    texts = [feedback(env, step) for step in played]
    if not calls:
        return [{"role": "user", "content": text} for text in texts]
    return [
        {"role": "tool", "tool_call_id": call["id"], "content": text} for call, text in zip(calls, texts, strict=True)
    ]


def feedback(env: Interface, step: Step) -> str:
    text = env.describe(step.observation, step.info)
    return f"{step.turn.error}\n{text}" if step.turn and step.turn.error else text


def _assistant(turn: Turn) -> Json:
    """Strict servers refuse a history with an empty message or with arguments that do not parse."""
    content = without_reasoning(turn.content)
    if calls := calls_of(turn):
        return {"role": "assistant", "content": content or None, "tool_calls": [_mended(call) for call in calls]}
    return {"role": "assistant", "content": content or NO_REPLY}


def _mended(call: Json) -> Json:
    try:
        arguments = arguments_of(call)
    except InvalidInput:
        arguments = {}
    function = {"name": call["function"]["name"] or "unknown", "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {**call, "function": function}
