"""Reads the actions that a person types."""

import json
import math
import re

from opsgym.contract import AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import clean, storable

_VALUE = re.compile(r'("[^"]*"|[^\s,]+)[\s,]*')
_LAST = re.compile("(.+)")


def _parameters(env: AnyEnvironment) -> dict[str, list[str]]:
    return {tool["name"]: list(tool["parameters"].get("properties", ())) for tool in env.tools()}


def usage(env: AnyEnvironment) -> str:
    forms = (" ".join((f"  {tool}", *map(str.upper, names))) for tool, names in _parameters(env).items())
    return "\n".join(("Type one of these, an action as JSON, help or quit:", *forms))


def from_json(line: str) -> Json:
    try:
        return dict(clean(json.loads(line), max_text=math.inf))
    except (ValueError, RecursionError) as error:
        raise InvalidInput("malformed_json", f"That is not valid JSON: {error}.") from None


def action(env: AnyEnvironment, line: str) -> Json:
    """JSON, or a tool's name and its values. The last is the rest of the line; another needs quotes to hold spaces."""
    if line.startswith("{"):
        return from_json(line)
    tools = _parameters(env)
    tool, rest = re.findall(r"(\w*)\s*(.*)", storable(line))[0]
    if tool not in tools:
        raise InvalidInput.unknown("tool", tool or line, tools)
    if rest.startswith("(") and rest.endswith(")"):
        rest = rest[1:-1]
    names = tools[tool]
    arguments = {}
    for name in names:
        found = (_LAST if name == names[-1] else _VALUE).match(rest.removeprefix(f"{name}="))
        if not (found and (value := found[1].strip("\"'"))):
            raise InvalidInput("missing_value", f"{tool} needs {' and '.join(names)}.")
        arguments[name], rest = value, found.string[found.end() :]
    return env.action_from_call(tool, arguments)
