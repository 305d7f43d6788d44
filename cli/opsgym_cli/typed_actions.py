"""Parses the actions that a person types in `opsgym play`, and says how to type them."""

import json
import math
import re
from contextlib import suppress
from typing import Any

from opsgym.environment import AnyEnvironment, Seat
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import clean, parse, storable

# A comma separates values, except in an amount such as $1,250 or 1,250.50.
_VALUE = re.compile(r'("[^"]*"|\$?[0-9]{1,3}(?:,[0-9]{3})+\.[0-9]+|\$[0-9]{1,3}(?:,[0-9]{3})+|[^\s,]+)[\s,]*')
_NUMBER = re.compile(r"\$?[0-9][0-9.,]*")
_REST_OF_LINE = re.compile("(.+)")


def _parameters(env: AnyEnvironment) -> dict[str, Json]:
    return {tool["name"]: _typed_parameters(env, tool) for tool in env.tools()}


def _typed_parameters(env: AnyEnvironment, tool: Json) -> Json:
    """If a tool's first parameter is optional text that makes a valid action alone, the whole line is that text."""
    parameters: Json = tool["parameters"]
    first = next(iter(parameters.get("properties", ())), None)
    if first in _optional_names(parameters) and parameters.get("required"):
        with suppress(InvalidInput):
            parse(env.action_type, env.action_from_call(tool["name"], {first: "text"}), "action")
            return {"properties": {first: parameters["properties"][first]}, "required": [first]}
    return parameters


def _optional_names(parameters: Json) -> list[str]:
    return [name for name in parameters.get("properties", ()) if name not in parameters.get("required", ())]


def _tool_syntax(tool: str, parameters: Json) -> str:
    names, optional = parameters.get("properties", ()), _optional_names(parameters)
    return " ".join((f"  {tool}", *(f"[{name.upper()}]" if name in optional else name.upper() for name in names)))


def tool_usage(env: AnyEnvironment) -> str:
    forms = (_tool_syntax(tool, parameters) for tool, parameters in _parameters(env).items())
    return "\n".join(("Type one of these, an action as JSON, help or quit:", *forms))


def _parse_json(line: str) -> Json:
    try:
        return dict(clean(json.loads(line), max_text=math.inf))
    except (ValueError, RecursionError) as error:
        raise InvalidInput("malformed_json", f"That is not valid JSON: {error}.") from None


def parse_action(env: AnyEnvironment, line: str) -> Json:
    """Parses JSON, or a tool's name and values. Only the last value may hold spaces without quotes."""
    if line.startswith("{"):
        return _parse_json(line)
    tools = _parameters(env)
    tool, rest = re.findall(r"(\w*)\s*(.*)", storable(line))[0]
    if tool not in tools:
        raise InvalidInput.unknown("tool", tool or line, tools)
    if rest.startswith("(") and rest.endswith(")"):
        rest = rest[1:-1]
    schemas, optional = tools[tool].get("properties", {}), _optional_names(tools[tool])
    names = list(schemas)
    if names and names[-1] in optional:
        names = _without_skipped_fields(schemas, rest)
    arguments = _split_values(names, rest)
    if any(name not in arguments and name not in optional for name in names):
        raise InvalidInput("missing_value", f"{tool} needs {' and '.join(n for n in names if n not in optional)}.")
    return env.action_from_call(tool, arguments)


def _split_values(names: list[str], rest: str) -> dict[str, str]:
    """Returns as many values as the line has. Empty quotes are an empty value, except for the last parameter."""
    values = {}
    for name in names:
        found = (_REST_OF_LINE if name == names[-1] else _VALUE).match(rest.removeprefix(f"{name}="))
        if not found or not ((value := found[1].strip("\"'")) or name != names[-1]):
            break
        values[name], rest = value, found.string[found.end() :]
    return values


def _without_skipped_fields(schemas: dict[str, Json], rest: str) -> list[str]:
    """Returns the parameters that a line fills, for a tool that ends in an optional note.

    A line may skip to the note, as in `draft_response Sorry about that`. We assume that it does if it has several
    words where the choices and numbers belong, and most of those words are not valid for their fields.
    """
    names = list(schemas)
    typed = [name for name in names[:-1] if "enum" in schemas[name] or schemas[name].get("type") == "number"]
    if not typed:
        return names
    first, values = names.index(typed[0]), _split_values(names, rest)
    fitting = sum(_fits(values[name], schemas[name]) for name in typed if name in values)
    return [*names[:first], names[-1]] if len(values) > first + 1 and 2 * fitting < len(typed) else names


def _fits(value: str, schema: Json) -> bool:
    return value.lower() in map(str, schema["enum"]) if "enum" in schema else bool(_NUMBER.fullmatch(value))


def _entry_schemas(seat: Seat) -> dict[str, Json]:
    """A seat's action is a set of lists. Returns the schema of each list's entries."""
    fields = seat.reply_schema().get("properties", {})
    return {name: field["items"] for name, field in fields.items() if "properties" in field.get("items", ())}


def _entry_syntax(name: str, entry: Json) -> str:
    needed = entry.get("required", ())
    return " ".join((name, *(each.upper() if each in needed else f"[{each.upper()}]" for each in entry["properties"])))


def seat_usage(seat: Seat) -> str:
    forms = (f"  {_entry_syntax(name, entry)}" for name, entry in _entry_schemas(seat).items())
    return "\n".join((f"As {seat.role}, type any of these with ; between them, or JSON, pass, help or quit:", *forms))


def parse_seat_action(seat: Seat, line: str) -> Json:
    part: Json = _parse_json(line) if line.startswith("{") else {}
    if not (line.startswith("{") or line == "pass"):
        for name, *values in filter(None, (each.split() for each in storable(line).split(";"))):
            part.setdefault(name, []).append(_parse_entry(seat, name, values))
    parse(seat.action_type, clean(part), "action")
    return part


def _parse_entry(seat: Seat, name: str, values: list[str]) -> Json:
    lists = _entry_schemas(seat)
    if name not in lists:
        raise InvalidInput.unknown("list", name, lists)
    fields = lists[name]["properties"]
    if not len(lists[name].get("required", ())) <= len(values) <= len(fields):
        raise InvalidInput("missing_value", f"Type it as: {_entry_syntax(name, lists[name])}.")
    return {field: _parse_value(text, fields[field]) for field, text in zip(fields, values, strict=False)}


def _parse_value(text: str, schema: Json) -> Any:
    if schema.get("type") != "string":
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text
