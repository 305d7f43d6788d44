"""Reads the action out of a model's turn."""

import ast
import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from opsgym.agents.schemas import without_optional_nulls
from opsgym.api.episodes import MALFORMED_CALL, Turn
from opsgym.environment import AgentInterface
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import check_size, clean, parse

# Some chat templates open the block in the prompt, so the reply has only its closing tag.
_REASONING = re.compile(r"\A.*</think(?:ing)?>|<think(?:ing)?>.*\Z", re.DOTALL)
_OBJECT_START = re.compile(r'\{\s*["}]')
_MOST_OBJECTS = 500  # each malformed one costs a pass over the text, because the error has a line number
_DECODER = json.JSONDecoder(strict=False)  # models put raw line breaks in strings
_LONGEST_PYTHON_CALL = 20_000

# What servers' parsers leave round a tool's name: tags, special tokens, a namespace, quotes or the call's number.
_DEBRIS = r"""\[[A-Z_]+\]|</?(?:tool_call|function|name|invoke)[>=]|[^\w<\[]|[<\[]"""
_NAME_IN_DEBRIS = re.compile(
    rf"(?:<\|\w+\|>|{_DEBRIS})*+(?:(?:functions?|tools?|default_api)[.:/])?([\w-]+?)(?::\d+)?(?:{_DEBRIS})*?(?:<\|.*)?",
    re.DOTALL,
)
# Llama and Mistral can put the name in front of the arguments.
_NAME_BEFORE_ARGUMENTS = re.compile(r"(?:<function=|\[TOOL_CALLS\]\s*)([\w-]+)(?:>|\[ARGS\])?\s*(?=\{)")
_PYTHON_CALL = re.compile(r"(?:<\|python_\w+\|>)?\[?(([\w-]+)\(.*\))\]?(?:<\|\w+\|>)*", re.DOTALL)
_NAME_KEYS = ("name", "function", "tool_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


def _unreadable(detail: str) -> InvalidInput:
    return InvalidInput("unreadable_turn", detail)


def _checked(found: Json) -> Json:
    """Checks size and depth. The gateway checks the length of strings, since it has that setting."""
    check_size(found)
    return dict(clean(found, max_text=math.inf))


def without_reasoning(content: str | None) -> str:
    return _REASONING.sub("", content or "").strip()


def check_whole(turn: Turn) -> None:
    """Raises if the turn's ending means that nothing in it may run."""
    if turn.finish_reason == "length":
        raise _unreadable("The reply was cut off by the length limit, so nothing ran.")
    if turn.finish_reason == MALFORMED_CALL:
        raise _unreadable("The reply was malformed, so the model's server could not parse it and nothing ran.")


def bare_name(name: str) -> str:
    found = _NAME_IN_DEBRIS.fullmatch(name) if len(name) <= 200 and not name.isidentifier() else None
    return found[1] if found else name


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
    return _action_for(env, call["function"]["name"], arguments_of(call))


def action_in_turn(env: AgentInterface, turn: Turn, call: Json | None) -> Json | None:
    """The action in this call of the turn, or else in its text. If there is none, the turn is marked with the cause."""
    try:
        check_whole(turn)
        return action_in_call(env, call) if call else action_in_text(env, turn.content)
    except InvalidInput as error:
        turn.mark_unreadable(error.detail)
        return None


def read_call(env: AgentInterface, call: Json, turn: Turn | None) -> tuple[Json | None, Turn | None]:
    """The action and the turn to play for a tool call. A malformed call gives no action, and a turn that says why."""
    try:
        if turn:
            check_whole(turn)
        action = action_in_call(env, call)
        parse(env.action_type, action, "action")
    except InvalidInput as error:
        turn = turn.model_copy() if turn else Turn(continued=True, tool_calls=[call])
        turn.mark_unreadable(error.detail)
        return None, turn
    return action, turn


def _action_for(env: AgentInterface, name: str, arguments: Json) -> Json:
    if name not in env.tool_names and bare_name(name) in env.tool_names:
        name = bare_name(name)
    if name in env.tool_names and _has_null(arguments):
        arguments = without_optional_nulls(arguments, env.tools()[env.tool_names.index(name)]["parameters"])
    return env.action_from_call(name, arguments)


def _has_null(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(_has_null, inner))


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
    for found in _candidates(env, without_reasoning(content)):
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


def _candidates(env: AgentInterface, text: str) -> Iterator[Json]:
    """The JSON objects in the text. A call in a model's own syntax is given as `{name, arguments}`."""
    python = _PYTHON_CALL.fullmatch(text) if len(text) <= _LONGEST_PYTHON_CALL else None
    if python and python[2] in env.tool_names:
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            if isinstance(call := ast.parse(python[1], mode="eval").body, ast.Call) and not call.args:
                yield {
                    "name": python[2],
                    "arguments": {each.arg: ast.literal_eval(each.value) for each in call.keywords},
                }
                return
    before, *named = _NAME_BEFORE_ARGUMENTS.split(text, _MOST_OBJECTS)
    yield from objects_in(before)
    for name, rest in zip(named[::2], named[1::2], strict=True):
        for arguments in islice(objects_in(rest), 1):
            yield {"name": name, "arguments": arguments}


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
        found = found["action"]
    elif found.keys() == {"name", "arguments"} and isinstance(found["arguments"], dict):
        return _action_for(env, str(found["name"]), found["arguments"])
    elif call := _call_in(env, found):
        return _action_for(env, *call)
    return without_optional_nulls(found, env.reply_schema()) if _has_null(found) else found


def _call_in(env: AgentInterface, found: Json) -> tuple[str, Json] | None:
    """The name and the arguments, if the object is a call of one of the tools and nothing more."""
    fields = {key: value for key, value in found.items() if key not in ("type", "id")}
    if len(fields) == 1 and isinstance(inner := fields.get("function") or fields.get("function_call"), dict):
        fields = dict(inner)
    name = next((fields.pop(key) for key in _NAME_KEYS if key in fields), None)
    arguments = next((fields.pop(key) for key in _ARGUMENT_KEYS if key in fields), None)
    if fields or not isinstance(name, str) or bare_name(name) not in env.tool_names:
        return None
    if isinstance(arguments, str):
        return name, arguments_of({"function": {"arguments": arguments}})
    return (name, arguments) if isinstance(arguments, dict) else None
