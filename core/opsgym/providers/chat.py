"""The chat completions API, in the dialects of the servers that offer it."""

import json
import re
from typing import Any
from urllib.parse import urlsplit

from opsgym.api.episodes import MALFORMED_CALL, Turn
from opsgym.providers import fragments
from opsgym.settings import ModelEndpoint
from opsgym.types import Json

# Gemini keeps its thought signatures under `extra_content`.
_REASONING_FIELD = re.compile(r"reason|think|thought|signature|encrypted|extra_content")
_MALFORMED = re.compile(r"malformed|unexpected_tool_call", re.IGNORECASE)
_STREAMED_TEXT = ("text", "summary", "thinking", "arguments")  # within a part or a call, all else arrives whole


def request_body(config: ModelEndpoint, request: Json) -> Json:
    body = request | {"messages": [_message(each) for each in request["messages"]]}
    if config.stream:
        body["stream_options"] = {"include_usage": True}
    if config.logprobs:
        body["logprobs"] = True
    if config.token_ids:
        body["return_token_ids"] = True
    if config.model.startswith("anthropic/") and urlsplit(config.base_url).hostname == "openrouter.ai":
        body["cache_control"] = {"type": "ephemeral"}  # Anthropic's models cache only on request
    return body


def _message(message: Json) -> Json:
    if "verbatim" not in message:
        return message
    own: Json = message["verbatim"].get("chat", {})
    return {name: value for name, value in message.items() if name != "verbatim"} | own


def read_turn(body: Json) -> Turn | None:
    """None if the reply reports a failure."""
    choice = body["choices"][0]
    message, finish_reason = choice.get("message"), choice.get("finish_reason")
    if _MALFORMED.search(f"{finish_reason} {choice.get('native_finish_reason')}"):
        message, finish_reason = message or {}, MALFORMED_CALL
    elif finish_reason == "error":
        return None
    own = {name: value for name, value in message.items() if value is not None and _REASONING_FIELD.search(name)}
    content = message.get("content")
    texts = (message.get(name) for name in ("reasoning_content", "reasoning", "reasoning_text", "thinking"))
    reasoning = next((text for text in texts if text and isinstance(text, str)), None)
    if isinstance(content, list):  # Mistral's reasoning is a part of the content
        if any(part.get("type") != "text" for part in content):
            own["content"] = content
        reasoning = reasoning or "".join(_text_of(part.get("thinking")) for part in content)
        content = _text_of(content)
    extras = {
        "verbatim": own and {"chat": own},
        "logprobs": read_logprobs(_logprobs_of(choice)),
        "token_ids": choice.get("token_ids"),
        "prompt_token_ids": body.get("prompt_token_ids") or choice.get("prompt_token_ids"),
    }
    return Turn(
        content=content,
        tool_calls=[_read_call(call) for call in message.get("tool_calls") or ()] or None,
        reasoning=reasoning or None,
        finish_reason=finish_reason,
        **{name: value for name, value in extras.items() if value},
    )


def read_usage(body: Json) -> Any:
    return body.get("usage")


def _text_of(parts: Any) -> str:
    if isinstance(parts, str):
        return parts
    return "".join(part["text"] for part in parts or () if part.get("type") == "text")


def _logprobs_of(choice: Json) -> list[Json]:
    logprobs = choice.get("logprobs")
    return (logprobs.get("content") if isinstance(logprobs, dict) else None) or []


def read_logprobs(entries: list[Json]) -> list[Json]:
    """Leaves out each token's bytes and its empty fields, which would more than double what is stored."""
    return [{name: value for name, value in each.items() if name != "bytes" and value != []} for each in entries]


def tool_call(call_id: Any, name: Any, arguments: Any) -> Json:
    """A call with its arguments as the text that the protocol specifies, even if they came as an object."""
    text = arguments if isinstance(arguments, str) else json.dumps({} if arguments is None else arguments)
    return {"id": str(call_id or ""), "type": "function", "function": {"name": str(name or ""), "arguments": text}}


def _read_call(call: Json) -> Json:
    return call | tool_call(call.get("id"), call["function"].get("name"), call["function"].get("arguments"))


class StreamReader:
    def __init__(self) -> None:
        self._body: Json = {}
        self._choice: Json = {}
        self._message: Json = {}
        self._calls: list[Json] = []
        self._is_done = False

    def add(self, event: Json) -> None:
        self._is_done |= event.get("type") == "done"
        # Groq and Kimi each have a place of their own for the usage.
        for place in (event.get("x_groq") or {}, *(event.get("choices") or ())[:1], event):
            self._body |= {name: place[name] for name in ("usage", "model", "prompt_token_ids") if place.get(name)}
        for choice in (event.get("choices") or ())[:1]:
            self._choice |= {
                name: choice[name] for name in ("finish_reason", "native_finish_reason", "error") if choice.get(name)
            }
            self._choice.setdefault("token_ids", []).extend(choice.get("token_ids") or ())
            self._choice.setdefault("logprobs", {"content": []})["content"] += read_logprobs(_logprobs_of(choice))
            for name, value in (choice.get("delta") or {}).items():
                self._add_field(name, value)

    def body(self) -> Json | None:
        if not (self._choice.get("finish_reason") or (self._is_done and self._message)):
            return None
        calls = [{name: value for name, value in call.items() if name != "index"} for call in self._calls]
        message = fragments.joined(self._message | {"tool_calls": calls})
        return self._body | {"choices": [self._choice | {"message": message}]}

    def _add_field(self, name: str, value: Any) -> None:
        if name == "tool_calls":
            for fragment in value or ():
                self._add_call(fragment)
        elif name == "content" and (isinstance(value, list) or type(self._message.get(name)) is list):
            if type(self._message.get(name)) is not list:  # Mistral mixes plain text with lists of parts
                self._message[name] = _as_parts(fragments.joined(self._message.get(name)))
            _add_parts(self._message[name], _as_parts(value))
        elif isinstance(value, list):
            _add_parts(self._message.setdefault(name, []), value)
        elif isinstance(value, str):
            fragments.append(self._message, name, value)
        elif value is not None:
            self._message[name] = value

    def _add_call(self, fragment: Json) -> None:
        """Some servers give no index, or the same one to every call, so a new id also starts a new call."""
        same = (call for call in reversed(self._calls) if call.get("index") == fragment.get("index"))
        call, name = next(same, None), (fragment.get("function") or {}).get("name")
        is_new = name and call and call["function"].get("name") and fragment.get("id") != call.get("id")
        if call is None or (is_new and (fragment.get("id") or "index" not in fragment)):
            self._calls.append(call := {"function": {}})
        _merge(call["function"], fragment.get("function") or {})
        _merge(call, {name: value for name, value in fragment.items() if name != "function"})


def _as_parts(content: Any) -> list[Json]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []


def _add_parts(parts: list[Json], more: list[Json]) -> None:
    """A signature covers a part's whole text, so the fragments of one part must become one part again."""
    for fragment in more:
        last = parts[-1] if parts else None
        is_same = last and all(last.get(name) == fragment.get(name) for name in ("type", "index"))
        if last is None or not is_same or "data" in fragment:  # encrypted data arrives whole
            parts.append(last := {})
        _merge(last, fragment)


def _merge(target: Json, fragment: Json) -> None:
    for name, value in fragment.items():
        if name in _STREAMED_TEXT and isinstance(value, str):
            fragments.append(target, name, value)
        elif name in _STREAMED_TEXT and isinstance(value, list):
            _add_parts(target.setdefault(name, []), value)
        elif not target.get(name):
            target[name] = value
