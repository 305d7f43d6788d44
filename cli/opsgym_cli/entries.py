"""Reads what a person types for a seat, whose action is lists of entries."""

import json
from contextlib import suppress
from typing import Any

from opsgym.environment import Seat
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import clean, parse, storable
from opsgym_cli import typed


def _lists(seat: Seat) -> dict[str, Json]:
    """The schema of an entry of each list."""
    fields = seat.reply_schema().get("properties", {})
    return {name: field["items"] for name, field in fields.items() if "properties" in field.get("items", ())}


def _form(name: str, entry: Json) -> str:
    needed = entry.get("required", ())
    return " ".join((name, *(each.upper() if each in needed else f"[{each.upper()}]" for each in entry["properties"])))


def usage(seat: Seat) -> str:
    forms = (f"  {_form(name, entry)}" for name, entry in _lists(seat).items())
    return "\n".join((f"As {seat.role}, type any of these with ; between them, or JSON, pass, help or quit:", *forms))


def action(seat: Seat, line: str) -> Json:
    part: Json = typed.from_json(line) if line.startswith("{") else {}
    if not (line.startswith("{") or line == "pass"):
        for name, *values in filter(None, (each.split() for each in storable(line).split(";"))):
            part.setdefault(name, []).append(_entry(seat, name, values))
    parse(seat.action_type, clean(part), "action")
    return part


def _entry(seat: Seat, name: str, values: list[str]) -> Json:
    lists = _lists(seat)
    if name not in lists:
        raise InvalidInput.unknown("list", name, lists)
    fields = lists[name]["properties"]
    if not len(lists[name].get("required", ())) <= len(values) <= len(fields):
        raise InvalidInput("missing_value", f"Type it as: {_form(name, lists[name])}.")
    return {field: _value(text, fields[field]) for field, text in zip(fields, values, strict=False)}


def _value(text: str, schema: Json) -> Any:
    if schema.get("type") != "string":
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text
