"""Reads the action out of a model's turn."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from opsgym.environment import AgentInterface
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import check_size, clean, parse

# Some chat templates open the block in the prompt, so the reply has only its closing tag.
_REASONING = re.compile(r"\A.*</think(?:ing)?>|<think(?:ing)?>.*\Z", re.DOTALL)
_OBJECT_START = re.compile(r'\{\s*["}]')
_MOST_OBJECTS = 500  # each malformed one costs a pass over the text, because the error has a line number
_DECODER = json.JSONDecoder(strict=False)  # models put raw line breaks in strings


def _unreadable(detail: str) -> InvalidInput:
    return InvalidInput("unreadable_turn", detail)


def _checked(found: Json) -> Json:
    """Checks size and depth. The gateway checks the length of strings, since it has that setting."""
    check_size(found)
    return dict(clean(found, max_text=math.inf))


def without_reasoning(content: str | None) -> str:
    return _REASONING.sub("", content or "").strip()


def arguments_of(call: Json) -> Json:
    text = call["function"]["arguments"].strip()
    try:
        arguments = _DECODER.decode(text) if text else {}
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise _unreadable("The tool call's arguments were not a JSON object, so it did not run.")
    return _checked(arguments)


def action_in_call(env: AgentInterface, call: Json) -> Json:
    return env.action_from_call(call["function"]["name"], arguments_of(call))


def action_in_calls(env: AgentInterface, calls: list[Json]) -> Json:
    """Merges several calls into one action by joining their lists, since models often send one entry per call."""
    action: Json = {}
    for call in calls:
        for name, value in action_in_call(env, call).items():
            if isinstance(value, list) and isinstance(action.get(name), list):
                action[name] = action[name] + value
            elif action.setdefault(name, value) != value:
                raise _unreadable("The tool calls disagree with each other. Send exactly one.")
    return action


def action_in_text(env: AgentInterface, content: str | None) -> Json:
    """The single action in the text, which may be bare, in a code fence or surrounded by prose."""
    actions: list[Json] = []
    fault = _unreadable("The reply held no tool call and no JSON action.")
    for found in objects_in(without_reasoning(content)):
        try:
            action = _unwrapped(env, _checked(found))
            parse(env.action_type, action, "action")
        except InvalidInput as error:
            fault = error
            continue
        if actions and action != actions[0]:
            raise _unreadable("The reply held several different actions. Send exactly one.")
        actions.append(action)
    if not actions:
        raise fault
    return actions[0]


def objects_in(text: str) -> Iterator[Any]:
    position = tries = 0
    while start := _OBJECT_START.search(text, position):
        if (tries := tries + 1) > _MOST_OBJECTS:
            raise _unreadable(f"The reply held over {_MOST_OBJECTS} JSON objects. Send exactly one.")
        try:
            found, position = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            position = max(error.pos, start.start() + 1)  # a piece of a broken object is not an action
        except (ValueError, RecursionError):
            return
        else:
            yield found


def _unwrapped(env: AgentInterface, found: Json) -> Json:
    """Models also write `{"action": ...}`, and a tool call as text when the server does not parse it."""
    if found.keys() == {"action"} and isinstance(found["action"], dict):
        return found["action"]
    if found.keys() == {"name", "arguments"} and isinstance(found["arguments"], dict):
        return env.action_from_call(str(found["name"]), found["arguments"])
    return found
