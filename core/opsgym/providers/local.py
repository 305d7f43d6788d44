"""Answers chat requests, one at a time, with a Hugging Face model that runs in this process."""

import torch
from peft import PeftModel

from opsgym.providers.errors import ContextOverflow
from opsgym.training import weights
from opsgym.types import Json

_DEFAULT_MAX_TOKENS = 512


class LocalModel:
    def __init__(self, source: str) -> None:
        model, self._tokenizer = weights.load(source)
        self._model = (model.merge_and_unload() if isinstance(model, PeftModel) else model).eval()
        self._end_tokens = weights.end_tokens(self._model, self._tokenizer)

    def complete(self, request: Json) -> Json:
        """Takes and returns OpenAI's chat completion format. Decoding is greedy unless a temperature is given."""
        prompt = self._tokenizer.apply_chat_template(request["messages"], add_generation_prompt=True)["input_ids"]
        window = getattr(self._model.config.get_text_config(), "max_position_embeddings", None) or 2**31
        if len(prompt) >= window:
            raise ContextOverflow(f"{len(prompt):,} tokens are past the model's context length, {window:,}.")
        max_tokens = request.get("max_completion_tokens") or request.get("max_tokens") or _DEFAULT_MAX_TOKENS
        temperature = request.get("temperature")
        # top_k and repetition_penalty are switched off, since a model's own defaults would change the sampling.
        sampling = {"temperature": temperature, "top_p": request.get("top_p") or 1, "top_k": 0} if temperature else {}
        ids = torch.tensor([prompt], device=self._model.device)
        output = self._model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=min(max_tokens, window - len(prompt)),
            eos_token_id=self._end_tokens,
            repetition_penalty=1.0,
            do_sample=bool(temperature),
            **sampling,
        )
        reply = output[0, len(prompt) :].tolist()
        message = {"role": "assistant", "content": self._tokenizer.decode(reply, skip_special_tokens=True)}
        return {
            "choices": [{"message": message, "finish_reason": "stop" if reply[-1] in self._end_tokens else "length"}],
            "usage": {"prompt_tokens": len(prompt), "completion_tokens": len(reply)},
        }
