"""Spares a CPU the work in a batch that changes neither the loss nor its gradient.

The rows of a batch begin with the same rules, and those of a GRPO group with the same whole prompt. And off a GPU,
TRL projects every position onto the vocabulary, though only the replies are scored.
"""

from functools import wraps
from typing import Any

import torch
from transformers import DynamicCache
from trl.trainer.utils import FusedCausalLMOutput

_IGNORED = -100


def economise(model: Any, temperature: float = 1.0) -> None:
    """For a plain model that a TRL trainer has taken, with gradient checkpointing off."""
    _read_shared_start_once(model.base_model)
    _score_only_labels(model, temperature)


def _read_shared_start_once(backbone: Any) -> None:
    stock = backbone.forward

    @wraps(stock)
    def forward(input_ids: Any, attention_mask: Any = None, cache: Any = None, **rest: Any) -> Any:
        rows = len(input_ids)
        alike = (input_ids == input_ids[0]).all(0)[:-1]
        if attention_mask is not None:
            alike &= attention_mask[:, : len(alike)].bool().all(0)
        shared = int(alike.cumprod(0).sum())
        if rows == 1 or not shared or (cache is not None and cache.get_seq_length()):
            return stock(input_ids, attention_mask=attention_mask, cache=cache, **rest)
        cache = DynamicCache() if cache is None else cache
        start = stock(input_ids[:1, :shared], cache=cache, use_cache=True).last_hidden_state
        cache.batch_repeat_interleave(rows)
        if rest.get("position_ids") is not None:
            rest["position_ids"] = rest["position_ids"][:, shared:]
        output = stock(input_ids[:, shared:], attention_mask=attention_mask, cache=cache, **rest)
        output.last_hidden_state = torch.cat([start.expand(rows, -1, -1), output.last_hidden_state], dim=1)
        return output

    backbone.forward = forward


def _score_only_labels(model: Any, temperature: float) -> None:
    stock = model.forward

    @wraps(stock)
    def forward(*args: Any, **inputs: Any) -> Any:
        if not inputs.get("fused_lm_head"):
            return stock(*args, **inputs)
        read = model.base_model(inputs["input_ids"], attention_mask=inputs.get("attention_mask"), use_cache=False)
        labels = inputs["labels"][:, 1:]
        scored = labels != _IGNORED
        every = (model.lm_head(read.last_hidden_state[:, :-1][scored]).float() / temperature).log_softmax(-1)
        own = every.gather(-1, labels[scored][:, None])[:, 0]
        with torch.no_grad():
            entropy, is_top1 = -(every.exp() * every).sum(-1), every.argmax(-1) == labels[scored]
        fields = {"log_probs": own, "entropy": entropy, "is_top1": is_top1}
        placed = {name: each.new_zeros(scored.shape).masked_scatter(scored, each) for name, each in fields.items()}
        return FusedCausalLMOutput(label_mask=scored, **placed)

    model.forward = forward
