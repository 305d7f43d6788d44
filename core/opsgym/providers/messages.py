"""Anthropic's Messages API."""

import json
from contextlib import suppress
from typing import Any

from opsgym.api.episodes import MALFORMED_CALL, Turn
from opsgym.providers import fragments
from opsgym.providers.chat import tool_call
from opsgym.settings import ModelEndpoint
from opsgym.types import Json

DEFAULT_MAX_TOKENS = 16_384  # the API requires a budget, and thinking counts against it

_CACHED = {"cache_control": {"type": "ephemeral"}}
_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("schema_enforcement_failed", "malformed_tool_use"), MALFORMED_CALL),
    "tool_use": "tool_calls",
}
_STREAMED_TEXT = ("text", "thinking", "signature", "partial_json")


def request_body(config: ModelEndpoint, request: Json) -> Json:
    system, messages = _conversation(request["messages"])
    if "cache_control" not in config.extra_body:
        # Every episode of a task starts with the same tools and rules. The conversation is cached only from its second
        # turn, because a cache write costs extra, and the requests of a seat or a judge are never continued.
        for blocks in (system, messages[-1]["content"] if len(messages) > 1 else []):
            blocks[-1:] = [block | _CACHED for block in blocks[-1:]]
    body: Json = {name: request[name] for name in ("temperature", "top_p") if name in request}
    budget = request.get("max_completion_tokens") or request.get("max_tokens") or DEFAULT_MAX_TOKENS
    body |= {"max_tokens": budget, "messages": messages} | ({"system": system} if system else {})
    if (effort := request.get("reasoning_effort")) == "none":
        body["thinking"] = {"type": "disabled"}
    elif effort:
        body |= {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
    if tools := request.get("tools"):
        body["tools"] = [_tool(**tool["function"]) for tool in tools]
    if reply_format := request.get("response_format"):
        from anthropic import transform_schema

        with suppress(ValueError):  # the API cannot enforce this schema, so the prompt alone describes it
            schema = transform_schema(reply_format["json_schema"]["schema"])
            body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
    return body


def _tool(parameters: Json, **name_and_description: str) -> Json:
    return name_and_description | {"input_schema": parameters}


def _conversation(chat: list[Json]) -> tuple[list[Json], list[Json]]:
    """The system prompt's blocks, and the messages. All the results of one turn's calls must share a message."""
    system: list[Json] = []
    messages: list[Json] = []
    for message in chat:
        role = "assistant" if message["role"] == "assistant" else "user"
        if message["role"] == "system":
            system += _blocks(message)
        elif messages and messages[-1]["role"] == role:
            messages[-1]["content"] += _blocks(message)
        else:
            messages.append({"role": role, "content": _blocks(message)})
    return system, messages


def _blocks(message: Json) -> list[Json]:
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}]
    calls = [_tool_use(call["id"], **call["function"]) for call in message.get("tool_calls", ())]
    blocks = []
    for block in message.get("verbatim", {}).get("messages", ()):
        if block["type"] == "tool_use":
            blocks += [block | calls.pop(0)] if calls else []  # the history's call may have been repaired, or left out
        elif block["type"] != "text" or block["text"].strip():  # blank text is refused
            blocks.append(block)
    if message["content"] and not any(block["type"] == "text" for block in blocks):
        blocks.append({"type": "text", "text": message["content"]})
    return blocks + calls


def _tool_use(call_id: str, name: str, arguments: str) -> Json:
    return {"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)}


def read_turn(body: Json) -> Turn | None:
    blocks, stop_reason = body["content"], body.get("stop_reason")
    finish_reason = _FINISH_REASONS.get(stop_reason or "", stop_reason)

    def having(kind: str) -> list[Json]:
        return [block for block in blocks if block["type"] == kind]

    calls = [tool_call(each.get("id"), each.get("name"), each.get("input")) for each in having("tool_use")]
    reasoning = "\n\n".join(block["thinking"] for block in having("thinking"))
    if finish_reason == "length":  # thinking that was cut off has no signature, and would be refused
        blocks = [block for block in blocks if block["type"] != "thinking" or block.get("signature")]
    is_plain = all(block["type"] in ("text", "tool_use") for block in blocks)
    extras: Json = {} if is_plain else {"verbatim": {"messages": blocks}}
    return Turn(
        content="".join(block["text"] for block in having("text")) or None,
        tool_calls=calls or None,
        reasoning=reasoning or None,
        finish_reason=finish_reason,
        **extras,
    )


def read_usage(body: Json) -> Any:
    """The usage under the names that chat completions give it. Here `input_tokens` leaves out the cache's tokens."""
    if not isinstance(usage := body.get("usage"), dict):
        return None
    inputs = [usage.get(f"{kind}input_tokens") for kind in ("", "cache_read_", "cache_creation_")]
    return usage | {
        "prompt_tokens": sum(each for each in inputs if isinstance(each, int)) if isinstance(inputs[0], int) else None,
        "completion_tokens": usage.get("output_tokens"),
    }


class StreamReader:
    def __init__(self) -> None:
        self._body: Json = {}
        self._blocks: dict[int, Json] = {}

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._body = dict(event["message"])
            case "content_block_start":
                self._blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                for name in event["delta"].keys() & _STREAMED_TEXT:
                    fragments.append(self._blocks[event["index"]], name, event["delta"][name])
            case "message_delta":  # its counts are totals, and replace those at the start
                counts = {name: each for name, each in (event.get("usage") or {}).items() if each is not None}
                self._body |= event["delta"] | {"usage": (self._body.get("usage") or {}) | counts}

    def body(self) -> Json | None:
        blocks = fragments.joined(list(self._blocks.values()))
        for block in blocks:
            if arguments := block.pop("partial_json", None):
                block["input"] = arguments  # it stays text if it does not parse, so that the model is told
                with suppress(ValueError, RecursionError):
                    block["input"] = json.loads(arguments)
        return self._body | {"content": blocks} if self._body.get("stop_reason") else None
