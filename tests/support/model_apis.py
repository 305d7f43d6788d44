"""The three model APIs, each as strict as its provider.

A script reads and writes chat completions. Each class here checks its API's request, translates it for the script, and
translates the script's completion into a reply or a stream.
"""

import base64
import hashlib
import json
import re

import jsonschema


class Refused(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refused(message)


def pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def _only(fields, allowed, where):
    require(fields.keys() <= set(allowed.split()), f"{where} has an unknown field among {sorted(fields)}")


def _check_schema(schema):
    """Gemini's rule."""
    if isinstance(schema, dict):
        require(all(isinstance(each, str) for each in schema.get("enum", ())), "an enum must hold strings")
    for each in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        _check_schema(each)


def check_chat(request):
    """The rules of a conversation, which hold in every API."""
    _check_schema(request.get("tools"))
    unanswered = []
    for message in request["messages"]:
        require("verbatim" not in message, "a message has an unknown field")
        if message["role"] == "tool":
            require(message["tool_call_id"] in unanswered, "a tool message answers no call")
            unanswered.remove(message["tool_call_id"])
            continue
        require(not unanswered, "a call has no answer")
        require(message.get("content") or message.get("tool_calls"), "an empty message")
        for each in message.get("tool_calls", ()):
            _only(each, "id type function extra_content", "a call")
            require(each["id"] and each["id"] not in unanswered, "a missing or repeated call id")
            require(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", each["function"]["name"], re.ASCII), "an invalid tool name")
            unanswered.append(each["id"])
            try:
                json.loads(each["function"]["arguments"]).keys()
            except (ValueError, TypeError, AttributeError):
                raise Refused("arguments that are not the text of a JSON object") from None
    require(not unanswered, "a call has no answer")


def _call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


class Chat:
    def to_chat(self, request, headers):
        require(request.get("stream") or "stream_options" not in request, "stream_options needs stream")
        return request

    def reply(self, completion, request):
        return completion

    def events(self, reply, request):
        choice = reply["choices"][0]
        deltas = [{"role": "assistant", "content": None}]
        for name, value in choice["message"].items():
            if name == "tool_calls":
                for index, each in enumerate(value or ()):
                    start = each | {"index": index, "function": each["function"] | {"arguments": ""}}
                    rest = (
                        {"index": index, "function": {"arguments": text}}
                        for text in pieces(each["function"]["arguments"])
                    )
                    deltas += [{name: [fragment]} for fragment in (start, *rest)]
            elif name != "role":
                deltas += [{name: each} for each in (pieces(value) if value and isinstance(value, str) else [value])]
        yield from ({"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas)
        end = {name: value for name, value in choice.items() if name != "message"}
        yield reply | {"choices": [{"index": 0, "delta": {}, **end}], "usage": None}
        if request.get("stream_options", {}).get("include_usage"):
            yield {"choices": [], "usage": reply["usage"]}
        yield "[DONE]"


class Responses:
    def to_chat(self, request, headers):
        sampling = "max_output_tokens reasoning temperature top_p"
        _only(request, f"model instructions input tools text store include stream {sampling}", "it")
        items = request["input"]
        messages = [{"role": "system", "content": request["instructions"]}] if "instructions" in request else []
        for item, following in zip(items, [*items[1:], {}], strict=True):
            kind = item.get("type", "message")
            if kind == "function_call_output":
                messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
                continue
            if item.get("role") in ("system", "user"):
                messages.append(item)
                continue
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant"})
            if kind == "reasoning":
                require(item.get("encrypted_content") and "summary" in item, "the reasoning item was not stored")
                require(following.get("id", "").endswith(item["id"]), "reasoning without its required following item")
                messages[-1]["reasoning_content"] = base64.b64decode(item["encrypted_content"]).decode()
            elif kind == "function_call":
                _only(item, "type id call_id name arguments status", "a call")
                messages[-1].setdefault("tool_calls", []).append(
                    _call(item["call_id"], item["name"], item["arguments"])
                )
            else:
                messages[-1]["content"] = (
                    item["content"] if isinstance(item["content"], str) else item["content"][0]["text"]
                )
        tools = request.get("tools", [])
        for schema in [*tools, *request.get("text", {}).values()]:
            require("name" in schema and schema.get("strict") is False, "in strict mode every field must be required")
        return {"messages": messages} | ({"tools": tools} if tools else {})

    def reply(self, completion, request):
        choice, usage = completion["choices"][0], completion["usage"]
        message, output = choice["message"], []
        id = f"rs_{len(request['input'])}"
        if thought := message.get("reasoning_content"):
            output.append({"type": "reasoning", "id": id, "summary": [{"type": "summary_text", "text": thought}]})
            if "reasoning.encrypted_content" in request.get("include", ()):
                output[0]["encrypted_content"] = base64.b64encode(thought.encode()).decode()
        if message["content"]:
            part = {"type": "output_text", "text": message["content"], "annotations": []}
            if "message.output_text.logprobs" in request.get("include", ()):
                part["logprobs"] = choice["logprobs"]["content"]
            output.append({"type": "message", "id": f"msg_{id}", "role": "assistant", "content": [part]})
        for index, each in enumerate(message["tool_calls"] or ()):
            output.append({"type": "function_call", "id": f"fc{index}_{id}", "call_id": each["id"], **each["function"]})
        is_cut = choice["finish_reason"] == "length"
        return {
            "status": "incomplete" if is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "error": None,
            "output": output,
            "usage": {
                "input_tokens": usage["prompt_tokens"],
                "input_tokens_details": usage.get("prompt_tokens_details", {}),
                "output_tokens": usage["completion_tokens"],
                "output_tokens_details": usage.get("completion_tokens_details", {}),
                "total_tokens": usage["total_tokens"],
            },
        }

    def events(self, reply, request):
        yield {"type": "response.created", "response": reply | {"status": "in_progress", "output": [], "usage": None}}
        for item in reply["output"]:
            yield {"type": "response.output_item.added", "item": {"type": item["type"], "id": item["id"]}}
            yield {"type": "response.output_item.done", "item": item}
        yield {"type": f"response.{reply['status']}", "response": reply}


def _signature(thought):
    return hashlib.sha256(thought.encode()).hexdigest()


class Messages:
    _REDACTED = {"type": "redacted_thinking", "data": "c2VjcmV0"}

    def to_chat(self, request, headers):
        allowed = "model max_tokens messages system tools stream thinking output_config temperature top_p cache_control"
        _only(request, allowed, "it")
        require(headers["anthropic-version"] and request.get("max_tokens"), "it needs a version and max_tokens")
        require(json.dumps(request).count('"cache_control"') <= 4, "over four blocks have cache_control")
        if reply_format := request.get("output_config", {}).get("format"):
            jsonschema.Draft202012Validator.check_schema(reply_format["schema"])
            require(not re.search('"(minimum|maximum|examples)":', json.dumps(reply_format)), "an unsupported keyword")
        messages = [{"role": "system", "content": each["text"]} for each in request.get("system", ())]
        for index, message in enumerate(request["messages"]):
            require(message["role"] == ("user", "assistant")[index % 2], "the roles must alternate")
            require(all(each.get("text", "text").strip() for each in message["content"]), "a text block is blank")
            messages += self._assistant(message["content"]) if index % 2 else map(self._user, message["content"])
        for tool in (tools := request.get("tools", [])):
            _only(tool, "name description input_schema", "a tool")
        return {"messages": messages} | ({"tools": tools} if tools else {})

    def _user(self, block):
        if block["type"] == "text":
            return {"role": "user", "content": block["text"]}
        return {"role": "tool", "tool_call_id": block["tool_use_id"], "content": block["content"]}

    def _assistant(self, blocks):
        require(blocks and "thinking" not in blocks[-1]["type"], "the final block cannot be thinking")
        message = {"role": "assistant"}
        for index, block in enumerate(blocks):
            if block["type"] == "thinking":
                require(block["signature"] == _signature(block["thinking"]), "invalid signature in a thinking block")
                require(index == 0 and blocks[1] == self._REDACTED, "thinking blocks cannot be modified")
                message["reasoning_content"] = block["thinking"]
            elif block["type"] == "text":
                message["content"] = block["text"]
            elif block["type"] == "tool_use":
                _only(block, "type id name input", "a call")
                message.setdefault("tool_calls", []).append(
                    _call(block["id"], block["name"], json.dumps(block["input"]))
                )
        return [message]

    def reply(self, completion, request):
        choice, usage = completion["choices"][0], completion["usage"]
        message, blocks, is_cut = choice["message"], [], choice["finish_reason"] == "length"
        if thought := message.get("reasoning_content"):
            blocks.append({"type": "thinking", "thinking": thought, "signature": ""})
            if not is_cut or message["content"] or message["tool_calls"]:
                blocks = [blocks[0] | {"signature": _signature(thought)}, self._REDACTED]
        if message["content"]:
            blocks.append({"type": "text", "text": message["content"]})
        for each in message["tool_calls"] or ():
            name, arguments = each["function"]["name"], json.loads(each["function"]["arguments"])
            blocks.append({"type": "tool_use", "id": each["id"], "name": name, "input": arguments})
        read, written = (
            usage.get("prompt_tokens_details", {}).get(name, 0) for name in ("cached_tokens", "cache_write_tokens")
        )
        thinking = usage.get("completion_tokens_details", {}).get("reasoning_tokens", 0)
        return {
            "type": "message",
            "content": blocks,
            "stop_reason": "max_tokens" if is_cut else "tool_use" if message["tool_calls"] else "end_turn",
            "usage": {
                "input_tokens": usage["prompt_tokens"] - read - written,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
                "output_tokens": usage["completion_tokens"],
                "output_tokens_details": {"thinking_tokens": thinking},
            },
        }

    def events(self, reply, request):
        start = {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 1}}
        yield from ({"type": "message_start", "message": reply | start}, {"type": "ping"})
        for index, block in enumerate(reply["content"]):
            texts = {name: block[name] for name in ("text", "thinking", "signature") if name in block}
            empty = block | dict.fromkeys(texts, "") | ({"input": {}} if "input" in block else {})
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            for name, text in (
                texts | ({"partial_json": json.dumps(block["input"])} if "input" in block else {})
            ).items():
                kind = "input_json_delta" if name == "partial_json" else f"{name}_delta"
                for piece in pieces(text):
                    yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, name: piece}}
            yield {"type": "content_block_stop", "index": index}
        usage = {"input_tokens": None, "output_tokens": reply["usage"]["output_tokens"]}
        yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": usage}
        yield {"type": "message_stop"}


APIS = {"completions": Chat(), "responses": Responses(), "messages": Messages()}  # by the last part of the route
