"""Builds chat messages from an episode's steps, for a model's next turn and for training exports."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from opsgym.agents.parsing import action_in_text, arguments_of, bare_name, without_reasoning
from opsgym.agents.schemas import as_functions
from opsgym.api.episodes import MALFORMED_CALL, Step, Turn
from opsgym.environment import AgentInterface, AnyEnvironment, Seat
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import parse

NO_REPLY = "(no reply)"

_NOT_IN_A_NAME = re.compile(r"^[^A-Za-z_]|[^A-Za-z0-9_-]")
_LONGEST_NAME = 64


def calls_of(turn: Turn) -> list[Json]:
    """The turn's tool calls. A turn that was cut off or malformed has none that run."""
    return [] if turn.finish_reason in ("length", MALFORMED_CALL) else turn.tool_calls or []


def last_turn(steps: list[Step]) -> tuple[list[Json], list[Step]]:
    """The last turn's tool calls, and the steps played for that turn so far."""
    for index in reversed(range(len(steps))):
        if (turn := steps[index].turn) and not turn.continued:
            return calls_of(turn), steps[index:]
    return [], []


def history(steps: list[Step]) -> list[Json]:
    turns = [step.turn for step in steps if step.turn and not step.turn.continued]
    return [message for turn in turns for message in (*turn.prompt, _assistant(turn))]


def system(env: AgentInterface, custom: str | None = None, *, native_tools: bool) -> Json:
    if native_tools:
        instructions = "Act by calling the tools. A reply without a tool call wastes a step."
    else:
        # A small model copies a schema that it is shown, so examples are used instead where there are any.
        schema = env.reply_schema()
        kind, shown = ("like this", schema["examples"]) if "examples" in schema else ("with this schema", [schema])
        instructions = "\n".join(
            (f"Each reply must be exactly one action, as a JSON object {kind}:", *map(json.dumps, shown))
        )
    text = f"{env.rules()}\n\n{instructions}"
    if custom:
        text = custom.replace("{rules}", text) if "{rules}" in custom else f"{custom.strip()}\n\n{text}"
    return {"role": "system", "content": text}


def opening(env: AgentInterface, observation: Json, custom: str | None = None, *, native_tools: bool) -> list[Json]:
    first = {"role": "user", "content": env.describe(observation, None)}
    return [system(env, custom, native_tools=native_tools), first]


def recap(env: AgentInterface, first_observation: Json, steps: Iterable[Json]) -> str:
    """The task and the steps played so far as one text, from which a model with no history can go on."""
    played = [
        f"Step {number}: {json.dumps(step['action'], ensure_ascii=False)}\n"
        + env.describe(step["observation"], step["info"])
        for number, step in enumerate(steps, 1)
    ]
    heading = ["You have played these steps already. Go on from the last one."] if played else []
    return "\n\n".join([env.describe(first_observation, None), *heading, *played])


def with_last_error(messages: list[Json], view: str, steps: list[Step]) -> list[Json]:
    """Adds the error of the seat's last reply, if it had one, to the seat's request."""
    rules, user = messages
    if steps and (last := steps[-1].turn) and last.views and view in last.views and last.views[view].error:
        user = user | {"content": f"About your last reply: {last.views[view].error}\n{user['content']}"}
    return [rules, user]


def feedback_messages(env: AgentInterface, calls: list[Json], played: list[Step]) -> list[Json]:
    """The environment's response to the last turn: a tool message for each call, or else a user message."""
    texts = [feedback(env, step) for step in played]
    if not calls:
        return [{"role": "user", "content": text} for text in texts]
    return [
        {"role": "tool", "tool_call_id": call["id"], "content": text} for call, text in zip(calls, texts, strict=True)
    ]


def feedback(env: AgentInterface, step: Step) -> str:
    text = env.describe(step.observation, step.info)
    return f"{step.turn.error}\n{text}" if step.turn and step.turn.error else text


def _assistant(turn: Turn) -> Json:
    """Strict servers refuse a history with an empty message, an odd name, or arguments that do not parse.

    The reasoning stays as it came: in the text, or under `verbatim`, which the module for each API puts in its place.
    """
    content = turn.content if turn.content and turn.content.strip() else None
    message: Json = {"role": "assistant", "content": content or NO_REPLY}
    if calls := calls_of(turn):
        message |= {"content": content, "tool_calls": [_repaired(call) for call in calls]}
    return message | ({"verbatim": verbatim} if (verbatim := (turn.model_extra or {}).get("verbatim")) else {})


def _repaired(call: Json) -> Json:
    try:
        arguments = arguments_of(call)
    except InvalidInput:
        arguments = {}
    name = _NOT_IN_A_NAME.sub("_", bare_name(call["function"]["name"]))[:_LONGEST_NAME]
    function = {"name": name or "unknown", "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {**call, "function": function}


@dataclass(frozen=True)
class Transcript:
    env: AnyEnvironment
    first_observation: Json
    steps: list[Step]
    native_tools: bool = False

    def prompt(self, played: int, view: str | None = None) -> list[Json]:
        """What a model is sent after this many steps: the whole chat, or for a seat the rules and its view."""
        steps = self.steps[:played]
        if view is not None:
            seat, observation = self.env.seats()[view], steps[-1].observation if steps else self.first_observation
            first = opening(seat, observation, native_tools=self.native_tools)
            return with_last_error(first, view, steps)
        messages = opening(self.env, self.first_observation, native_tools=self.native_tools)
        for step in steps:
            message = self._assistant_message(self.env, step.action, step.turn)
            calls = message.get("tool_calls")
            speaker = {"role": "tool", "name": calls[0]["function"]["name"]} if calls else {"role": "user"}
            messages += [message, speaker | {"content": feedback(self.env, step)}]
        return messages

    def chat(self) -> list[Json]:
        """The whole conversation. It ends with the agent's last turn, since the agent never sees the response."""
        return self.prompt(len(self.steps))[:-1]

    def reply(self, played: int, view: str | None = None) -> Json:
        """The agent's or a seat's answer to `prompt(played, view)`."""
        step = self.steps[played]
        if view is None:
            return self._assistant_message(self.env, step.action, step.turn)
        seat = self.env.seats()[view]
        turn = step.turn.views.get(view) if step.turn and step.turn.views else None
        return self._assistant_message(seat, part_of(seat, step.action), turn)

    def tools(self, view: str | None = None) -> Json:
        """The `tools` column of a training row. It is empty unless native tool calls are used."""
        interface = self.env if view is None else self.env.seats()[view]
        return {"tools": as_functions(interface.tools())} if self.native_tools else {}

    def _assistant_message(self, interface: AgentInterface, action: Json | None, turn: Turn | None) -> Json:
        text = without_reasoning(turn.content) if turn else ""
        if action is None:
            return {"role": "assistant", "content": text or NO_REPLY}
        called = bool(turn and (turn.tool_calls or turn.continued))
        if self.native_tools and (function := call_for(interface, action)):
            call = {"type": "function", "function": function}
            return {"role": "assistant", "content": text if called else "", "tool_calls": [call]}
        if called or not _parses_as(interface, text, action):
            text = json.dumps(action, ensure_ascii=False)
        return {"role": "assistant", "content": text}


def part_of(seat: Seat, action: Json | None) -> Json | None:
    """None for a turn that could not be read. A party that the action leaves out has chosen to idle."""
    return None if action is None or seat.put(action, None) == action else seat.part(action) or {}


def _parses_as(interface: AgentInterface, text: str, action: Json) -> bool:
    """True if the text parses as this action. A caller can store any text beside an action."""
    with suppress(InvalidInput):
        return bool(text) and action_in_text(interface, text) == action
    return False


def call_for(interface: AgentInterface, action: Json) -> Json | None:
    """The tool call that the environment reads as this action, or None if it offers no such call."""
    expected = parse(interface.action_type, action, "action")
    for tool in interface.tools():
        for arguments in _candidate_arguments(action, tool) if tool["name"] == interface.tool_of(action) else ():
            with suppress(InvalidInput):
                if (
                    parse(interface.action_type, interface.action_from_call(tool["name"], arguments), "action")
                    == expected
                ):
                    return {"name": tool["name"], "arguments": arguments}
    return None


def _candidate_arguments(action: Json, tool: Json) -> Iterator[Json]:
    """Candidates for the call's arguments: some of the action's fields, one of its objects, or all of it."""
    yield {name: value for name, value in action.items() if name in tool["parameters"].get("properties", {})}
    yield from (value for value in action.values() if isinstance(value, dict))
    yield action
