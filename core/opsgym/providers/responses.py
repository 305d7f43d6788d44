"""OpenAI's Responses API. The provider stores nothing, so each request carries the whole conversation."""

from collections.abc import Iterator
from typing import Any

from opsgym.api.episodes import Turn
from opsgym.providers.chat import read_logprobs, tool_call
from opsgym.settings import ModelEndpoint
from opsgym.types import Json

_ENDS = ("response.completed", "response.incomplete", "response.failed")


def request_body(config: ModelEndpoint, request: Json) -> Json:
    body: Json = {name: request[name] for name in ("temperature", "top_p") if name in request}
    body |= {
        "input": [item for message in request["messages"] for item in _items(message)],
        "store": False,
        "include": ["reasoning.encrypted_content", *["message.output_text.logprobs"] * config.logprobs],
    }
    if budget := request.get("max_completion_tokens") or request.get("max_tokens"):
        body["max_output_tokens"] = budget
    if effort := request.get("reasoning_effort"):
        body["reasoning"] = {"effort": effort}
    if tools := request.get("tools"):  # in strict mode, every optional parameter would become required
        body["tools"] = [{"type": "function", **tool["function"], "strict": False} for tool in tools]
    if reply_format := request.get("response_format"):
        body["text"] = {"format": {"type": "json_schema", **reply_format["json_schema"], "strict": False}}
    return body


def _items(message: Json) -> Iterator[Json]:
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
        return
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]} for call in message.get("tool_calls", ())
    ]
    items = []
    for item in message.get("verbatim", {}).get("responses", ()):
        if item["type"] != "function_call":
            items.append(item)
        elif calls:  # the history's call may have been repaired, or left out
            items.append(item | calls.pop(0))
    while items and items[-1]["type"] == "reasoning":  # it is refused without the item that it led to
        items.pop()
    if message["content"] and not any(item["type"] == "message" for item in items):
        items.append({"role": message["role"], "content": message["content"]})
    yield from (*items, *calls)


def read_turn(body: Json) -> Turn | None:
    """None if the reply reports a failure."""
    if body.get("error") or body.get("status") not in (None, "completed", "incomplete"):
        return None
    items = body["output"]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    logprobs = [entry for part in parts for entry in read_logprobs(part.pop("logprobs", None) or [])]
    calls = [
        tool_call(item.get("call_id"), item.get("name"), item.get("arguments"))
        for item in items
        if item["type"] == "function_call"
    ]
    thoughts = [item.get("content") or item.get("summary") or () for item in items if item["type"] == "reasoning"]
    finish_reason = "tool_calls" if calls else "stop"
    if body.get("status") == "incomplete":
        is_filtered = (body.get("incomplete_details") or {}).get("reason") == "content_filter"
        finish_reason = "content_filter" if is_filtered else "length"
    extras: Json = {"verbatim": items and {"responses": items}, "logprobs": logprobs}
    return Turn(
        content="".join(part.get("text") or part.get("refusal") or "" for part in parts) or None,
        tool_calls=calls or None,
        reasoning="\n\n".join(part["text"] for thought in thoughts for part in thought) or None,
        finish_reason=finish_reason,
        **{name: value for name, value in extras.items() if value},
    )


def read_usage(body: Json) -> Any:
    """The usage under the names that chat completions give it."""
    if not isinstance(usage := body.get("usage"), dict):
        return None
    return {name.replace("input_", "prompt_").replace("output_", "completion_"): each for name, each in usage.items()}


class StreamReader:
    """The last event repeats the whole reply, so the fragments before it are not needed."""

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._body: Json | None = None

    def add(self, event: Json) -> None:
        if event.get("type") == "response.output_item.done":
            self._items.append(event["item"])
        elif event.get("type") in _ENDS:  # some servers leave the items out of this event
            self._body = event["response"] | {"output": event["response"].get("output") or self._items}

    def body(self) -> Json | None:
        return self._body
