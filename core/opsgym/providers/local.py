"""Answers chats one at a time with a model in this process."""

from collections.abc import Sequence
from typing import Any

import torch
from peft import PeftModel
from transformers import DynamicCache

from opsgym.providers.errors import ContextOverflow
from opsgym.training import weights
from opsgym.types import Json

_MAX_TOKENS = 512
_DRAFT = 12
_CONTEXTS = (12, 6, 3, 2, 1)
_MOST_REMEMBERED = 1_000_000


class Decoder:
    """Gives the tokens that `generate` would, in fewer passes through the model.

    A request repeats the rules or the chat so far, so what it shares with the last one is not read again. Replies
    resemble each other, so each pass also checks a guess at the next tokens, and keeps those that the model picks.
    """

    def __init__(self, source: str) -> None:
        model, self._tokenizer = weights.load(source)
        self._model = (model.merge_and_unload() if isinstance(model, PeftModel) else model).eval()
        ends = self._model.generation_config.eos_token_id
        self._ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        self._cache: Any = DynamicCache()
        self._cached: list[int] = []
        self._next: dict[tuple[int, ...], int] = {}

    def complete(self, request: Json) -> Json:
        """An OpenAI-style completion. It is greedy unless the request has a temperature."""
        prompt = self._tokenizer.apply_chat_template(request["messages"], add_generation_prompt=True)["input_ids"]
        window = getattr(self._model.config.get_text_config(), "max_position_embeddings", None) or 2**31
        if len(prompt) >= window:
            raise ContextOverflow(f"{len(prompt):,} tokens are past the model's context length, {window:,}.")
        asked = request.get("max_completion_tokens") or request.get("max_tokens") or _MAX_TOKENS
        most = min(asked, window - len(prompt))
        temperature, top_p = request.get("temperature") or 0, request.get("top_p") or 1
        with torch.inference_mode():
            if temperature or not weights.is_plain(self._model):
                reply = self._generated(prompt, most, temperature, top_p)
            else:
                reply = self._guessed(prompt, most)
        message = {"role": "assistant", "content": self._tokenizer.decode(reply, skip_special_tokens=True)}
        return {
            "choices": [{"message": message, "finish_reason": "stop" if reply[-1] in self._ends else "length"}],
            "usage": {"prompt_tokens": len(prompt), "completion_tokens": len(reply)},
        }

    def _generated(self, prompt: list[int], most: int, temperature: float, top_p: float) -> list[int]:
        ids = torch.tensor([prompt], device=self._model.device)
        sampling = {"temperature": temperature, "top_p": top_p, "top_k": 0} if temperature else {}
        settings = {"do_sample": bool(temperature), "repetition_penalty": 1.0, "eos_token_id": list(self._ends)}
        whole = self._model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=most, **settings, **sampling
        )
        return list(whole[0, len(prompt) :].tolist())

    def _guessed(self, prompt: list[int], most: int) -> list[int]:
        tokens = list(prompt)
        self._remember(tokens, self._shared(tokens))
        while True:
            draft = self._draft(tokens)
            for picked, guess in zip(self._picks(tokens, draft), [*draft, None], strict=True):
                tokens.append(picked)
                self._remember(tokens, len(tokens) - 1)
                if picked in self._ends or len(tokens) == len(prompt) + most:
                    return tokens[len(prompt) :]
                if picked != guess:
                    break

    def _shared(self, tokens: list[int]) -> int:
        most = min(len(self._cached), len(tokens) - 1)
        return next((index for index in range(most) if self._cached[index] != tokens[index]), most)

    def _picks(self, tokens: list[int], draft: list[int]) -> list[int]:
        """The model's choice after `tokens`, and after each token of the draft."""
        kept = self._shared(tokens)
        # Should the pass fail, the cache is left half written, so it is not kept until the pass is over.
        cache, stale = self._cache, len(self._cached) - kept
        self._cache, self._cached = DynamicCache(), []
        if stale:
            cache.crop(-stale)
        ids = torch.tensor([tokens[kept:] + draft], device=self._model.device)
        logits = self._model(ids, cache=cache, logits_to_keep=len(draft) + 1).logits
        self._cache, self._cached = cache, tokens + draft
        return list(logits[0].argmax(-1).tolist())

    def _remember(self, tokens: Sequence[int], start: int) -> None:
        if len(self._next) > _MOST_REMEMBERED:
            self._next.clear()
        for index in range(start, len(tokens)):
            for size in _CONTEXTS:
                self._next[tuple(tokens[max(0, index - size) : index])] = tokens[index]

    def _draft(self, tokens: list[int]) -> list[int]:
        """Whatever last followed the longest run of tokens that has been seen before, again and again."""
        recent, draft = tokens[-_CONTEXTS[0] :], list[int]()
        while len(draft) < _DRAFT and self._ends.isdisjoint(draft[-1:]):
            runs = (tuple((recent + draft)[-size:]) for size in _CONTEXTS)
            if (run := next((each for each in runs if each in self._next), None)) is None:
                break
            draft.append(self._next[run])
        return draft
