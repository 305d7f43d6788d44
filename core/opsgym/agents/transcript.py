"""Any episode as the chat that a model would have had, in the message format of TRL and of chat templates."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from opsgym.agents import conversation
from opsgym.agents.reading import action_in_text, without_reasoning
from opsgym.contract import AnyEnvironment, Interface, Seat
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import parse
from opsgym.wire.episodes import Step, Turn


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
            opening = conversation.opening(seat, observation, native_tools=self.native_tools)
            return conversation.with_complaint(opening, view, steps)
        messages = conversation.opening(self.env, self.first_observation, native_tools=self.native_tools)
        for step in steps:
            said = self._said(self.env, step.action, step.turn)
            calls = said.get("tool_calls")
            speaker = {"role": "tool", "name": calls[0]["function"]["name"]} if calls else {"role": "user"}
            messages += [said, speaker | {"content": conversation.feedback(self.env, step)}]
        return messages

    def chat(self) -> list[Json]:
        """It ends on the agent's last turn, since nobody reads the answer to that."""
        return self.prompt(len(self.steps))[:-1]

    def reply(self, played: int, view: str | None = None) -> Json:
        """The agent's or a seat's answer to `prompt(played, view)`."""
        step = self.steps[played]
        if view is None:
            return self._said(self.env, step.action, step.turn)
        seat = self.env.seats()[view]
        turn = step.turn.views.get(view) if step.turn and step.turn.views else None
        return self._said(seat, part_of(seat, step.action), turn)

    def tools(self, view: str | None = None) -> Json:
        """The column of a row that offers the tools, if they are in use."""
        interface = self.env if view is None else self.env.seats()[view]
        offered = [{"type": "function", "function": tool} for tool in interface.tools()]
        return {"tools": offered} if self.native_tools else {}

    def _said(self, interface: Interface, action: Json | None, turn: Turn | None) -> Json:
        words = without_reasoning(turn.content) if turn else ""
        if action is None:
            return {"role": "assistant", "content": words or conversation.NO_REPLY}
        called = bool(turn and (turn.tool_calls or turn.continued))
        if self.native_tools and (function := _call_for(interface, action)):
            call = {"type": "function", "function": function}
            return {"role": "assistant", "content": words if called else "", "tool_calls": [call]}
        if called or not _means(interface, words, action):
            words = json.dumps(action, ensure_ascii=False)
        return {"role": "assistant", "content": words}


def part_of(seat: Seat, action: Json | None) -> Json | None:
    """None for a turn that could not be read. A party that the action leaves out has chosen to idle."""
    return None if action is None or seat.put(action, None) == action else seat.part(action) or {}


def _means(interface: Interface, words: str, action: Json) -> bool:
    """A caller can store any text beside an action."""
    with suppress(InvalidInput):
        return bool(words) and action_in_text(interface, words) == action
    return False


def _call_for(interface: Interface, action: Json) -> Json | None:
    """The tool call that the environment reads as this action, or None if it offers no such call."""
    meant = parse(interface.action_type, action, "action")
    for tool in interface.tools():
        for arguments in _guesses(action, tool) if tool["name"] == interface.tool_of(action) else ():
            with suppress(InvalidInput):
                if parse(interface.action_type, interface.action_from_call(tool["name"], arguments), "action") == meant:
                    return {"name": tool["name"], "arguments": arguments}
    return None


def _guesses(action: Json, tool: Json) -> Iterator[Json]:
    """The arguments are some of the action's fields, or one of its objects."""
    yield {name: value for name, value in action.items() if name in tool["parameters"].get("properties", {})}
    yield from (value for value in action.values() if isinstance(value, dict))
    yield action
