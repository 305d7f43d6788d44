"""Reads the actions that a person types."""

import json
import math
import re

from opsgym.contract import AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import clean, storable


def _parameters(env: AnyEnvironment) -> dict[str, list[str]]:
    return {tool["name"]: list(tool["parameters"].get("properties", ())) for tool in env.tools()}


def usage(env: AnyEnvironment) -> str:
    forms = (" ".join((f"  {tool}", *map(str.upper, names))) for tool, names in _parameters(env).items())
    return "\n".join(("Type one of these, an action as JSON, help or quit:", *forms))


def action(env: AnyEnvironment, line: str) -> Json:
    """JSON, or a tool's name and then its values. The last value is the rest of the line, so it needs no quotes."""
    if line.startswith("{"):
        try:
            return dict(clean(json.loads(line), max_text=math.inf))
        except (ValueError, RecursionError) as error:
            raise InvalidInput("malformed_json", f"That is not valid JSON: {error}.") from None
    tools = _parameters(env)
    tool, rest = re.findall(r"(\w*)\s*(.*)", storable(line))[0]
    if tool not in tools:
        raise InvalidInput.unknown("tool", tool or line, tools)
    if rest.startswith("(") and rest.endswith(")"):
        rest = rest[1:-1]
    names = tools[tool]
    values = re.split(r",?\s+|,", rest, maxsplit=len(names) - 1) if len(names) > 1 else [rest]
    if len(values) < len(names) or not all(values):
        raise InvalidInput("missing_value", f"{tool} needs {' and '.join(names)}.")
    bare = (value.removeprefix(f"{name}=").strip("\"'") for name, value in zip(names, values, strict=False))
    return env.action_from_call(tool, dict(zip(names, bare, strict=True)))
