"""Reads the actions that a person types."""

import json
import math
import re
from contextlib import suppress

from opsgym.environment import AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import clean, parse, storable

# A comma parts values, except in a sum such as $1,250 or 1,250.50.
_VALUE = re.compile(r'("[^"]*"|\$?[0-9]{1,3}(?:,[0-9]{3})+\.[0-9]+|\$[0-9]{1,3}(?:,[0-9]{3})+|[^\s,]+)[\s,]*')
_NUMBER = re.compile(r"\$?[0-9][0-9.,]*")
_LAST = re.compile("(.+)")


def _parameters(env: AnyEnvironment) -> dict[str, Json]:
    return {tool["name"]: _as_typed(env, tool) for tool in env.tools()}


def _as_typed(env: AnyEnvironment, tool: Json) -> Json:
    """A tool that opens with an optional text takes the whole line as that text, if the text alone is an action."""
    parameters: Json = tool["parameters"]
    first = next(iter(parameters.get("properties", ())), None)
    if first in _optional(parameters) and parameters.get("required"):
        with suppress(InvalidInput):
            parse(env.action_type, env.action_from_call(tool["name"], {first: "text"}), "action")
            return {"properties": {first: parameters["properties"][first]}, "required": [first]}
    return parameters


def _optional(parameters: Json) -> list[str]:
    return [name for name in parameters.get("properties", ()) if name not in parameters.get("required", ())]


def _form(tool: str, parameters: Json) -> str:
    names, optional = parameters.get("properties", ()), _optional(parameters)
    return " ".join((f"  {tool}", *(f"[{name.upper()}]" if name in optional else name.upper() for name in names)))


def usage(env: AnyEnvironment) -> str:
    forms = (_form(tool, parameters) for tool, parameters in _parameters(env).items())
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
    schemas, optional = tools[tool].get("properties", {}), _optional(tools[tool])
    names = list(schemas)
    if names and names[-1] in optional:
        names = _without_skipped_fields(schemas, rest)
    arguments = _values(names, rest)
    if any(name not in arguments and name not in optional for name in names):
        raise InvalidInput("missing_value", f"{tool} needs {' and '.join(n for n in names if n not in optional)}.")
    return env.action_from_call(tool, arguments)


def _values(names: list[str], rest: str) -> dict[str, str]:
    """As many as the line has. An empty pair of quotes is an empty value, except for the last."""
    values = {}
    for name in names:
        found = (_LAST if name == names[-1] else _VALUE).match(rest.removeprefix(f"{name}="))
        if not found or not ((value := found[1].strip("\"'")) or name != names[-1]):
            break
        values[name], rest = value, found.string[found.end() :]
    return values


def _without_skipped_fields(schemas: dict[str, Json], rest: str) -> list[str]:
    """The parameters that a line fills, for a tool that ends in an optional note.

    A line may go straight to the note, as in `draft_response Sorry about that`. It is read so if it has several words
    where the typed fields belong, and most of the choices and numbers among those fields do not fit them.
    """
    names = list(schemas)
    typed = [name for name in names[:-1] if "enum" in schemas[name] or schemas[name].get("type") == "number"]
    if not typed:
        return names
    first, values = names.index(typed[0]), _values(names, rest)
    fitting = sum(_fits(values[name], schemas[name]) for name in typed if name in values)
    return [*names[:first], names[-1]] if len(values) > first + 1 and 2 * fitting < len(typed) else names


def _fits(value: str, schema: Json) -> bool:
    return value.lower() in map(str, schema["enum"]) if "enum" in schema else bool(_NUMBER.fullmatch(value))
