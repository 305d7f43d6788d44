"""Validates what callers send, with errors that name the cause and the valid choices."""

import re
import sys
from collections.abc import Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from opsgym.errors import InvalidInput
from opsgym.types import NAME_PATTERN, Json

ModelT = TypeVar("ModelT", bound=BaseModel)

MAX_JSON_DEPTH = 32
MAX_JSON_VALUES = 50_000
MAX_TEXT_LENGTH = 20_000

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTAINERS, _NUMBERS = (dict, list, tuple), (int, float)
_MAX_NUMBER = sys.float_info.max  # a larger integer overflows in arithmetic with floats
_MAX_ERRORS = 1000  # listing more would only cost time and memory


def storable(text: str) -> str:
    """Replaces characters that Postgres or UTF-8 cannot hold. It runs before a step, so that a replay agrees."""
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def too_deep(limit: int) -> InvalidInput:
    return InvalidInput("too_deep", f"The JSON nests more than {limit} levels deep (max_json_depth).")


def number_too_large(field: str) -> InvalidInput:
    return InvalidInput("malformed_json", f"{field[:80]} holds a number past the range of a 64-bit float.")


def check_size(value: Any, limit: int = MAX_JSON_VALUES) -> None:
    """Limits the number of values. Pydantic keeps an error for each wrong one, so 1 MB could use hundreds of MB."""
    found = [value]
    for each in found:
        if isinstance(each, _CONTAINERS):
            found += each.values() if isinstance(each, dict) else each
            if len(found) > limit:
                raise InvalidInput("too_many_values", f"The JSON holds more than {limit:,} values (max_json_values).")


def clean(value: Any, max_depth: int = MAX_JSON_DEPTH, max_text: float = MAX_TEXT_LENGTH) -> Any:
    """Returns a copy of `value` that is plain JSON, storable and within the limits."""
    return _cleaned(value, "A value", 0, max_depth, max_text)


def _cleaned(item: Any, field: str, depth: int, max_depth: int, max_text: float) -> Any:
    if isinstance(item, str):
        if len(item) > max_text:
            detail = f"{field[:80]} has {len(item):,} characters; the limit is {max_text:,} (max_text_length)."
            raise InvalidInput("text_too_long", detail)
        return storable(item)
    if isinstance(item, _CONTAINERS):
        if depth == max_depth:
            raise too_deep(max_depth)
        if not isinstance(item, dict):
            return [_cleaned(each, field, depth + 1, max_depth, max_text) for each in item]
        copy = {}
        for key, each in item.items():
            # Printable text is storable, and most keys and values are printable text, so this saves most of the calls.
            fine = type(key) is str and len(key) <= max_text and key.isprintable()
            name = key if fine else _cleaned(str(key), "A key", depth, max_depth, max_text)
            fine = type(each) is str and len(each) <= max_text and each.isprintable()
            copy[name] = each if fine else _cleaned(each, name, depth + 1, max_depth, max_text)
        return copy
    if item is None or (isinstance(item, _NUMBERS) and abs(item) <= _MAX_NUMBER):
        return item
    if isinstance(item, _NUMBERS) and abs(item) > _MAX_NUMBER:
        raise number_too_large(field)
    raise InvalidInput("malformed_json", f"{field[:80]} holds {repr(item)[:80]}, which JSON cannot.")


def parse(model: type[ModelT], data: Any, subject: str) -> ModelT:
    """Validates `data`. `subject` names it in errors: "action" gives the code "invalid_action"."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        if (count := error.error_count()) > _MAX_ERRORS:
            detail = f"Invalid {subject}: it has {count:,} unknown fields or wrong values."
            raise InvalidInput(f"invalid_{subject}", detail) from None
        # A misspelt field usually explains the "missing" that comes with it, so it goes first.
        problems = sorted(error.errors(include_url=False), key=lambda each: each["type"] != "extra_forbidden")
    first = problems[0]
    where = ".".join(map(str, first["loc"]))[:80]
    choices = None
    if first["type"] == "extra_forbidden":
        choices = _fields_at(model, first["loc"][:-1])
        detail = f"unknown field {where!r}. Valid fields: {', '.join(choices) or 'none'}"
    elif first["type"] == "model_type" and not where:
        choices = list(model.model_fields)
        detail = f"it must be a JSON object with the fields {', '.join(choices)}"
    else:
        messages = ((".".join(map(str, each["loc"]))[:80], _message(each)) for each in problems[:5])
        detail = "; ".join(f"{place}: {text}" if place else text for place, text in messages)
    raise InvalidInput(f"invalid_{subject}", f"Invalid {subject}: {detail.replace('Value error, ', '')}.", choices)


def _message(problem: ErrorDetails) -> str:
    if problem.get("ctx", {}).get("pattern") == NAME_PATTERN:
        return "use up to 64 of A-Z, a-z, 0-9, '.', '_' and '-', starting with a letter or digit"
    return problem["msg"]


def _fields_at(model: type[BaseModel], path: Sequence[int | str]) -> list[str]:
    for part in path:
        if part in model.model_fields:
            model = _model_in(model.model_fields[str(part)].annotation) or model
    return list(model.model_fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def merged(base: Json, overrides: Json) -> Json:
    """Merges recursively, so nested keys that `overrides` leaves out keep their values."""
    result = dict(base)
    for name, value in overrides.items():
        both = isinstance(value, dict) and isinstance(base.get(name), dict)
        result[name] = merged(base[name], value) if both else value
    return result
