"""Converts between chat messages and one model's token ids."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from opsgym.api.episodes import Turn
from opsgym.errors import InvalidInput
from opsgym.providers.chat import tool_call
from opsgym.types import Json

_MARK = "END_OF_THE_REPLY"


class Reply(NamedTuple):
    ids: list[int]
    logprobs: Sequence[float] = ()  # only from vLLM, whose probabilities differ a little from the trainer's


class ChatFormat:
    def __init__(self, model: Any, tokenizer: Any, *, native_tools: bool) -> None:
        ids = model.generation_config.eos_token_id
        self.end_tokens: list[int] = sorted(
            {tokenizer.eos_token_id, *(ids if isinstance(ids, list) else [ids])} - {None}
        )
        self.window: int = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 2**31
        self.native_tools = native_tools
        self._tokenizer = tokenizer
        if native_tools:
            from trl.chat_template_utils import add_response_schema

            try:
                add_response_schema(tokenizer)
            except ValueError:
                detail = "TRL cannot read tool calls in this model's chat template. Use --actions json."
                raise InvalidInput("bad_model", detail) from None

    def prompt(self, messages: list[Json], tools: list[Json] | None = None) -> list[int]:
        """Takes messages and tools in OpenAI's format."""
        chat = [_with_parsed_arguments(each) for each in messages]
        return list(self._tokenizer.apply_chat_template(chat, tools=tools, add_generation_prompt=True)["input_ids"])

    def turn(self, prompt: list[int], reply: list[int]) -> Turn:
        finish_reason = "stop" if reply[-1] in self.end_tokens else "length"
        if not self.native_tools:
            return Turn(content=self._tokenizer.decode(reply, skip_special_tokens=True), finish_reason=finish_reason)
        from trl.chat_template_utils import parse_response

        message = parse_response(self._tokenizer, reply, prefix=prompt)
        functions = [each["function"] for each in message.get("tool_calls") or ()]
        calls = [tool_call(f"call{index}", each["name"], each["arguments"]) for index, each in enumerate(functions)]
        return Turn(content=message["content"], tool_calls=calls or None, finish_reason=finish_reason)

    def after(self, turn: Turn, feedback: list[Json]) -> list[int]:
        """The tokens between a reply and the next one. The reply itself is never turned into tokens again."""
        reply: Json = {"role": "assistant", "content": _MARK}
        if turn.tool_calls and feedback[0]["role"] == "tool":
            call = turn.tool_calls[0] | {"function": turn.tool_calls[0]["function"] | {"arguments": {_MARK: 1}}}
            reply = {"role": "assistant", "content": "", "tool_calls": [call]}
        chat = [{"role": "user", "content": "."}, reply, *feedback]
        text = self._tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        ids = self._tokenizer.encode(text.partition(_MARK)[2], add_special_tokens=False)
        end = next((index for index, each in enumerate(ids) if each in self.end_tokens), None)
        if end is None:
            raise InvalidInput("bad_model", "The model's chat template does not close a reply with an end token.")
        return list(ids[end + (turn.finish_reason == "stop") :])


def _with_parsed_arguments(message: Json) -> Json:
    """Chat templates take a call's arguments as an object, and OpenAI's format has them as text."""
    if not message.get("tool_calls"):
        return message
    functions = [each["function"] for each in message["tool_calls"]]
    parsed = [
        each | {"arguments": json.loads(each["arguments"])} if isinstance(each["arguments"], str) else each
        for each in functions
    ]
    calls = [call | {"function": each} for call, each in zip(message["tool_calls"], parsed, strict=True)]
    return message | {"content": message.get("content") or "", "tool_calls": calls}
