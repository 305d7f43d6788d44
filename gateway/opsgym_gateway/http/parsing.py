"""Parses JSON bodies and query strings within the limits, and writes JSON replies."""

import asyncio
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_origin

from fastapi import Request, Response
from pydantic_core import from_json, to_json

from opsgym.errors import InvalidInput, TooLarge, Unavailable
from opsgym.settings import Settings
from opsgym.types import Json
from opsgym.validation import ModelT, check_size, clean, number_too_large, parse, too_deep
from opsgym_gateway.context import context_of

# A turn holds the model's whole prompt and reasoning, so max_text_length does not apply to it.
_UNBOUNDED_TEXT = "turn"
# With every digit as 0, the search is for fixed text, which is several times quicker.
_NUMBER_SHAPE = bytes.maketrans(b"123456789+E", b"0000000000e")
_MANY_DIGITS = b"0" * 200
_LONG_EXPONENT = re.compile(rb'0e000+(?![\w"])')  # a hexadecimal id has such text too, but ends with a quote


class TooSlow(Unavailable):
    status = 408


async def read(request: Request, model: type[ModelT]) -> ModelT:
    return parse(model, await read_json(request), "request")


async def read_json(request: Request) -> Any:
    """The body is read as JSON whatever its content type, because `curl -d` labels it as a form."""
    return decode(await read_body(request), context_of(request).settings)


async def read_body(request: Request) -> bytearray:
    settings = context_of(request).settings
    try:
        async with asyncio.timeout(settings.request_seconds):
            return await _receive_body(request, settings.max_body_bytes)
    except TimeoutError:
        detail = f"The request's body did not arrive within {settings.request_seconds:g} s (request_seconds)."
        raise TooSlow("body_too_slow", detail) from None


def decode(body: bytes | bytearray, settings: Settings) -> Any:
    """An empty body counts as `{}`. Most bodies are too small to break a limit, so they skip the slow checks."""
    if _is_small(body, settings) and not _may_need_cleaning(body):
        with suppress(ValueError):
            return from_json(body, allow_inf_nan=False)
    return checked(load(body, settings), settings)


def decode_items(body: bytes | bytearray, settings: Settings) -> tuple[Any, Callable[[Any], Any]]:
    """A batch's JSON, and the function that each item must pass through, since the limits apply to each alone."""

    def check_if_large(item: Any) -> Any:
        return item if _is_small(to_json(item), settings) else checked(item, settings)

    if not _may_need_cleaning(body):
        with suppress(ValueError):
            return from_json(body, allow_inf_nan=False), check_if_large
    return load(body, settings), lambda item: checked(item, settings)


def _is_small(text: bytes | bytearray, settings: Settings) -> bool:
    return (
        len(text) <= min(settings.max_text_length, settings.max_json_values)
        and text.count(b"{") + text.count(b"[") <= settings.max_json_depth
    )


def _may_need_cleaning(text: bytes | bytearray) -> bool:
    """Whether it may hold a NUL, or a number that is too large."""
    shape = text.translate(_NUMBER_SHAPE)
    return b"\\u0000" in text or _MANY_DIGITS in shape or _LONG_EXPONENT.search(shape) is not None


def load(body: bytes | bytearray, settings: Settings) -> Any:
    """The body's JSON, which must be `checked` before it is used."""
    try:
        return json.loads(body) if body.strip() else {}
    except RecursionError:
        raise too_deep(settings.max_json_depth) from None
    except (json.JSONDecodeError, UnicodeError) as error:
        raise InvalidInput("malformed_json", f"That is not valid JSON: {error}.") from None
    except ValueError:  # an integer with thousands of digits
        raise number_too_large("The JSON") from None


def checked(data: Any, settings: Settings) -> Any:
    """A copy of `data` that is storable and within the limits."""
    check_size(data, settings.max_json_values)
    unbounded: Json = {}
    if isinstance(data, dict) and _UNBOUNDED_TEXT in data:
        unbounded = clean({_UNBOUNDED_TEXT: data.pop(_UNBOUNDED_TEXT)}, settings.max_json_depth, math.inf)
    data = clean(data, settings.max_json_depth, settings.max_text_length)
    return data | unbounded if unbounded else data


def too_large(limit: int) -> TooLarge:
    return TooLarge("body_too_large", f"The request is over {limit:,} bytes (max_body_bytes).")


async def _receive_body(request: Request, limit: int) -> bytearray:
    body = bytearray()
    if float(request.headers.get("content-length", 0)) <= limit:  # `int` raises on thousands of leading zeros
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                break
        else:
            return body
    raise too_large(limit)


def reply(document: Any, status: int = 200) -> Response:
    """A JSON response that skips FastAPI's validation, since the gateway has just built the document."""
    return Response(
        document if isinstance(document, bytes) else to_json(document), status, media_type="application/json"
    )


def read_query(request: Request, model: type[ModelT], *, keep_blanks: bool = False) -> ModelT:
    """An unknown parameter is an error, so that a misspelt filter is never ignored.

    A blank parameter counts as absent, because forms send those. A list's parameter can be repeated.
    """
    given: Json = {}
    by_name = defaultdict[str, list[str]](list)
    for name, text in request.query_params.multi_items():
        if text or keep_blanks:
            by_name[name].append(text)
    for name, texts in by_name.items():
        field = model.model_fields.get(name)
        if len(texts) > 1 and field and get_origin(field.annotation) is not list:
            raise InvalidInput("invalid_query", f"Invalid query: {name} takes one value, and has {len(texts)}.")
        given[name] = texts if len(texts) > 1 else texts[0]
    query = parse(model, clean(given), "query")
    most = context_of(request).settings.max_page_size
    if "cursor" in model.model_fields and dict(query)["limit"] > most:
        raise InvalidInput("page_too_large", f"A page holds at most {most:,} items (max_page_size).")
    return query
