"""Causal attention as plain matrix products, which a CPU with bfloat16 trains about twice as fast as torch's kernel."""

from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

NAME = "opsgym_blocks"
_BLOCK = 128


def _attend(module: Any, query: Any, key: Any, value: Any, mask: Any, scaling: float, **rest: Any) -> tuple[Any, None]:
    """A block of queries skips the keys that follow it, and heads that share their keys are one product."""
    rows, heads, length, size = query.shape
    shared, earlier = key.shape[1], key.shape[2] - length
    query, key, blocks = (query * scaling).to(value.dtype), key.to(value.dtype), []
    for start in range(0, length, _BLOCK):
        stop = min(start + _BLOCK, length)
        seen = earlier + stop
        scores = query[:, :, start:stop].reshape(rows, shared, -1, size) @ key[:, :, :seen].transpose(2, 3)
        scores = scores.view(rows, heads, -1, seen)
        if mask is not None:
            scores = scores + mask[:, :, start:stop, :seen]
        weights = scores.softmax(-1).view(rows, shared, -1, seen)
        blocks.append((weights @ value[:, :, :seen]).view(rows, heads, -1, size))
    return torch.cat(blocks, dim=2).transpose(1, 2).contiguous(), None


AttentionInterface.register(NAME, _attend)
AttentionMaskInterface.register(NAME, eager_mask)
