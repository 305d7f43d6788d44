"""Reads a chat completion, in the dialects that real servers write it in."""

import json
import math
from typing import Any

from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import clean
from opsgym.wire.episodes import MOST_TOKENS, Turn, Usage


def read_completion(text: str) -> tuple[Turn, Usage] | None:
    """None if a 200 holds no usable completion."""
    try:
        body = json.loads(text)
        choice = body["choices"][0]
        message = clean(choice["message"], max_depth=100, max_text=math.inf)
        content, reasoning = (message.get("content"), message.get("reasoning_content") or message.get("reasoning"))
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        turn = Turn(
            content=content,
            tool_calls=[_tool_call(call) for call in message.get("tool_calls") or ()] or None,
            reasoning=reasoning if isinstance(reasoning, str) else None,
            finish_reason=clean(choice.get("finish_reason")),
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, InvalidInput):
        return None
    return None if turn.finish_reason == "error" else (turn, _usage(body.get("usage")))


def _usage(given: Any) -> Usage:
    """Some routers also report what the request cost."""
    kinds: Json = {"prompt_tokens": int, "completion_tokens": int, "cost": int | float}
    found: Json = {name: given.get(name) if isinstance(given, dict) else None for name in kinds}
    return Usage(
        **{name: each for name, each in found.items() if isinstance(each, kinds[name]) and 0 <= each <= MOST_TOKENS}
    )


def _tool_call(call: Any) -> Json:
    """The call with its arguments as the text that the protocol specifies, even if they came as an object."""
    arguments = call["function"].get("arguments")
    text = arguments if isinstance(arguments, str) else json.dumps({} if arguments is None else arguments)
    function = {"name": str(call["function"].get("name") or ""), "arguments": text}
    return {**call, "id": str(call.get("id") or ""), "type": "function", "function": function}
