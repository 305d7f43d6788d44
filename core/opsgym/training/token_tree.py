"""Runs a model on many token sequences at once, and computes each distinct prefix only once.

All episodes start with the same rules, and the rollouts of a scenario share their tokens until they part. On a CPU,
computing those again for each rollout would take most of the time. The results are those of separate sequences.
"""

from dataclasses import replace
from typing import Any

import torch
from transformers import AttentionInterface

from opsgym.types import Json

_ATTENTION = "token_tree"
_MODEL_TYPES = ("llama", "qwen2", "qwen3")  # tokens meet only in their plain causal attention
_BLOCK = 256  # queries that attend together. Each block reads only the keys on its own paths.
_NO_LABEL = -100


def is_supported(model: Any) -> bool:
    config = model.config
    is_plain = config.model_type in _MODEL_TYPES and not getattr(config, "sliding_window", None)
    return is_plain and bool(model.device.type == "cpu")


def enable(model: Any) -> None:
    """From now on the model takes only the arguments that `TokenTree.inputs` gives."""
    AttentionInterface.register(_ATTENTION, _attend)
    model.set_attn_implementation(_ATTENTION)


class TokenTree:
    """A node is a token after a given prefix. A row is one sequence, which is a path of nodes from the root."""

    def __init__(self, rows: int, capacity: int, *, caches: bool = False) -> None:
        """If it `caches`, each layer's keys and values are kept, so that nodes can be computed a few at a time."""
        self.paths: list[list[int]] = [[] for _ in range(rows)]
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self._positions: list[int] = []
        self._rows: list[int] = []  # for each node, a row that passes through it
        self._nodes: dict[tuple[int, int], int] = {}  # by parent and token
        self._on_path = torch.zeros(rows, capacity, dtype=torch.bool)
        self._capacity = capacity
        self._cache: dict[int, torch.Tensor] | None = {} if caches else None

    def extend(self, row: int, ids: list[int]) -> list[int]:
        """Adds tokens to a row, and returns their nodes."""
        path, start = self.paths[row], len(self.paths[row])
        for token in ids:
            parent = path[-1] if path else -1
            if (node := self._nodes.setdefault((parent, token), len(self.tokens))) == len(self.tokens):
                self.tokens.append(token)
                self.parents.append(parent)
                self._positions.append(len(path))
                self._rows.append(row)
            path.append(node)
        self._on_path[row, path[start:]] = True
        return path[start:]

    def find(self, ids: list[int]) -> list[int]:
        """The nodes of the longest prefix of `ids` that is in the tree."""
        path: list[int] = []
        for token in ids:
            if (node := self._nodes.get((path[-1] if path else -1, token))) is None:
                break
            path.append(node)
        return path

    def copy_cache(self, source: "TokenTree", nodes: list[int]) -> None:
        """Takes the keys and values of the source's `nodes` as those of this tree's first nodes."""
        for layer, cached in (source._cache or {}).items():
            self._cache_of(layer, cached[0])[..., : len(nodes), :] = cached[..., nodes, :]

    def inputs(self, start: int, stop: int) -> Json:
        """The model's arguments for computing these nodes. Earlier nodes must be in the cache."""
        positions, blocks = torch.tensor(self._positions[:stop]), []
        for first in range(start, stop, _BLOCK):
            last = min(first + _BLOCK, stop)
            mask = self._on_path[self._rows[first:last], :stop] & (positions <= positions[first:last, None])
            seen: Any = mask.any(0).nonzero()[:, 0]
            if len(seen) > last / 2:  # copying that many keys would cost more than masking the others
                seen = slice(last)
            bias = torch.zeros(mask[:, seen].shape).masked_fill_(~mask[:, seen], -torch.inf)
            blocks.append((slice(first - start, last - start), seen, bias))
        return {
            "input_ids": torch.tensor([self.tokens[start:stop]]),
            "position_ids": positions[None, start:],
            "use_cache": False,
            "tree": (self, start, blocks),
        }

    def keys_and_values(self, layer: int, start: int, key: torch.Tensor, value: torch.Tensor) -> Any:
        if self._cache is None:
            return key, value
        cached, stop = self._cache_of(layer, key), start + key.shape[-2]
        cached[0, ..., start:stop, :], cached[1, ..., start:stop, :] = key, value
        return cached[..., :stop, :]

    def _cache_of(self, layer: int, like: torch.Tensor) -> torch.Tensor:
        assert self._cache is not None
        if layer not in self._cache:
            self._cache[layer] = like.new_empty(2, *like.shape[:2], self._capacity, like.shape[-1])
        return self._cache[layer]


def _attend(module: Any, query: Any, key: Any, value: Any, mask: None, *, tree: Any, **rest: Any) -> tuple[Any, None]:
    nodes, start, blocks = tree
    key, value = nodes.keys_and_values(module.layer_idx, start, key, value)
    parts = [
        torch.nn.functional.scaled_dot_product_attention(
            query[:, :, rows],
            key[:, :, seen],
            value[:, :, seen],
            bias.to(query.dtype),
            scale=rest["scaling"],
            enable_gqa=True,
        )
        for rows, seen, bias in blocks
    ]
    return torch.cat(parts, 2).transpose(1, 2).contiguous(), None


def share_prefixes(model: Any) -> None:
    """Makes a TRL trainer's model compute each batch as a tree. Call it once the trainer has been made."""
    enable(model)
    stock_forward = model.forward

    def forward(input_ids: Any, attention_mask: Any, labels: Any, num_items_in_batch: Any = None, **rest: Any) -> Any:
        tree, nodes = TokenTree(len(input_ids), input_ids.numel()), torch.zeros_like(input_ids)
        for row, real in enumerate(attention_mask.bool()):
            nodes[row, real] = torch.tensor(tree.extend(row, input_ids[row, real].tolist()))
        is_scored = labels[:, 1:] != _NO_LABEL
        scored, places = nodes[:, 1:][is_scored].unique(return_inverse=True)

        def keep_predictors(module: Any, arguments: Any, output: Any) -> None:
            """A token is predicted from its parent's hidden state, and no other state needs logits."""
            output.last_hidden_state = output.last_hidden_state[:, torch.tensor(tree.parents)[scored]]

        inputs = tree.inputs(0, len(tree.tokens))
        with model.get_decoder().register_forward_hook(keep_predictors):
            output = stock_forward(**rest | inputs, shift_labels=inputs["input_ids"][:, scored])
        by_token = {
            name: each.new_zeros(is_scored.shape).masked_scatter(is_scored, each[0, places])
            for name, each in output.items()
            if each.shape == (1, len(scored))
        }
        count = is_scored.sum() if num_items_in_batch is None else num_items_in_batch
        return replace(output, **by_token, loss=-by_token["log_probs"].sum() / count)

    model.forward = forward
