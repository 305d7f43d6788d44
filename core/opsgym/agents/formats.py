"""Converts between opsgym's tools, calls and turns and the shapes that providers' SDKs and agent frameworks use."""

import json
import math
from collections.abc import Callable
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from opsgym.agents.schemas import with_string_enums
from opsgym.api.episodes import Turn, Usage
from opsgym.choices import Api
from opsgym.errors import InvalidInput
from opsgym.providers.chat import tool_call
from opsgym.types import Json
from opsgym.validation import clean, parse

ToolFormat = Literal["chat", "responses", "messages", "plain"]

_TOOL_FORMATS: dict[str, Callable[..., Json]] = {
    "chat": lambda **tool: {"type": "function", "function": tool},
    "responses": lambda **tool: {"type": "function", **tool, "strict": False},
    "messages": lambda parameters, **rest: {**rest, "input_schema": parameters},
    "plain": dict,
}


def tools_in(format: ToolFormat, tools: list[Json]) -> list[Json]:
    if format not in _TOOL_FORMATS:
        raise InvalidInput.unknown("format", format, _TOOL_FORMATS)
    return [_TOOL_FORMATS[format](**tool) for tool in with_string_enums(tools)]


def read_tool_call(given: Any) -> Json:
    """A call of OpenAI's, Anthropic's, Gemini's or LangChain's, in the shape of a chat completion's."""
    call = _as_json(given)
    function = (call.get("function") or call) if isinstance(call, dict) else None
    if not (isinstance(function, dict) and "name" in function):
        detail = f"A tool call needs a name and its arguments, and this {type(given).__name__} has no name."
        raise InvalidInput("invalid_call", detail)
    arguments = next((function[key] for key in ("arguments", "input", "args") if key in function), None)
    return tool_call(call.get("call_id") or call.get("id"), function["name"], arguments)


def read_response(given: Any) -> tuple[Turn, Usage | None]:
    """The turn and the usage in a provider's whole response, an assistant message or plain text."""
    body = _as_json(given)
    if isinstance(body, str):
        return Turn(content=body), None
    if isinstance(body, dict):
        if api := _api_of(body):
            return _read_whole(api, body)
        if body.keys() & {"content", "tool_calls"}:
            return _read_message(body), read_usage(body.get("usage_metadata"))
    detail = f"This {type(given).__name__} is not a model's response, an assistant message or text."
    raise InvalidInput("invalid_turn", detail)


def read_usage(given: Any) -> Usage | None:
    """Takes `input_tokens` and `output_tokens` for `prompt_tokens` and `completion_tokens`."""
    if given is None:
        return None
    fields = _as_json(given)
    if isinstance(fields, dict):
        fields = {
            "prompt_tokens": fields.get("input_tokens"),
            "completion_tokens": fields.get("output_tokens"),
        } | fields
    usage = parse(Usage, fields, "usage")
    if not usage.counts():
        raise InvalidInput("invalid_usage", "Usage needs prompt_tokens and completion_tokens, or a cost.")
    return usage


def _as_json(given: Any) -> Any:
    return clean(to_jsonable_python(given, exclude_none=True, serialize_unknown=True), 100, math.inf)


def _api_of(body: Json) -> Api | None:
    if "choices" in body or "output" in body:
        return "chat" if "choices" in body else "responses"
    return "messages" if body.get("type") == "message" and "usage" in body else None


def _read_whole(api: Api, body: Json) -> tuple[Turn, Usage]:
    """It is read and priced as a worker would. The endpoint is unknown, so the price is that of the model's maker."""
    from opsgym.providers.endpoint import read_reply  # this loads an HTTP client
    from opsgym.settings import ModelEndpoint

    config = ModelEndpoint(base_url="http://localhost", model=str(body.get("model", "")), api=api)
    if (answer := read_reply(config, json.dumps(body), 0)) is None:
        raise InvalidInput("invalid_turn", f"This response of the {api} API holds no turn.")
    return answer[0], answer[1].model_copy(update={"seconds": None})


def _read_message(message: Json) -> Turn:
    content = message.get("content")
    if isinstance(content, list):
        content = "".join(part.get("text", "") if isinstance(part, dict) else str(part) for part in content)
    calls = [*(message.get("tool_calls") or ()), *(message.get("invalid_tool_calls") or ())]  # the last is LangChain's
    fields = {"content": content or None, "tool_calls": list(map(read_tool_call, calls)) or None}
    return parse(Turn, fields | {"reasoning": message.get("reasoning")}, "turn")
