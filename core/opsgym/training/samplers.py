"""Writes a model's replies to a batch of prompts. Prompts and replies are token ids."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from transformers import TopPLogitsWarper

from opsgym.training import token_tree
from opsgym.training.chat_format import Reply
from opsgym.training.token_tree import TokenTree

_NODES_AT_ONCE = 1024  # bounds the memory that reading long prompts takes


class Decoding(NamedTuple):
    max_tokens: int
    temperature: float = 0  # 0 is greedy
    top_p: float = 1


Sampler = Callable[[list[list[int]], Decoding], list[Reply]]


def sampler_for(model: Any, end_tokens: list[int]) -> Sampler:
    return (TreeSampler if token_tree.is_supported(model) else PaddedSampler)(model, end_tokens)


def vllm_sampler(trainer: Any) -> Sampler:
    """Uses the trainer's vLLM engine, which has the trainer's own temperature and token limit."""

    def sample(prompts: list[list[int]], decoding: Decoding) -> list[Reply]:
        _, replies, logprobs, *_ = trainer.vllm_generation.generate(prompts, images=None, num_generations=1)
        return [Reply(ids, [best[0] for best in each]) for ids, each in zip(replies, logprobs, strict=True)]

    return sample


@contextmanager
def _inferring(model: Any) -> Iterator[None]:
    was_training = model.training
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)


class PaddedSampler:
    """Uses `generate` from transformers, which suits any model and device."""

    def __init__(self, model: Any, end_tokens: list[int]) -> None:
        self._model = model
        self._end_tokens = end_tokens

    def __call__(self, prompts: list[list[int]], decoding: Decoding) -> list[Reply]:
        width, pad = max(map(len, prompts)), self._end_tokens[0]
        ids = torch.tensor([[pad] * (width - len(each)) + each for each in prompts], device=self._model.device)
        mask = torch.tensor([[0] * (width - len(each)) + [1] * len(each) for each in prompts], device=ids.device)
        # top_k and repetition_penalty are switched off, since a model's own defaults would change the sampling.
        drawn = {"temperature": float(decoding.temperature), "top_p": decoding.top_p, "top_k": 0}
        with _inferring(self._model):
            output = self._model.generate(
                input_ids=ids,
                attention_mask=mask,
                max_new_tokens=decoding.max_tokens,
                eos_token_id=self._end_tokens,
                pad_token_id=pad,
                repetition_penalty=1.0,
                use_cache=True,
                do_sample=bool(decoding.temperature),
                **(drawn if decoding.temperature else {}),
            )
        return [Reply(self._without_padding(each)) for each in output[:, width:].tolist()]

    def _without_padding(self, ids: list[int]) -> list[int]:
        return ids[: next((index + 1 for index, each in enumerate(ids) if each in self._end_tokens), None)]


class TreeSampler:
    """Computes what prompts share only once, and reuses what the last call computed while the weights are the same."""

    def __init__(self, model: Any, end_tokens: list[int]) -> None:
        token_tree.enable(model)
        self._model = model
        self._end_tokens = end_tokens
        self._tree = TokenTree(0, 0)
        self._states = torch.empty(0, model.config.hidden_size, dtype=model.dtype)  # the last layer's, for each node
        self._computed = 0

    def __call__(self, prompts: list[list[int]], decoding: Decoding) -> list[Reply]:
        replies: list[list[int]] = [[] for _ in prompts]
        writing = list(range(len(prompts)))
        with _inferring(self._model):
            self._start(prompts, decoding.max_tokens)
            while writing:
                for row, token in zip(writing, self._next_tokens(writing, decoding), strict=True):
                    replies[row].append(token)
                writing = [
                    row
                    for row in writing
                    if replies[row][-1] not in self._end_tokens and len(replies[row]) < decoding.max_tokens
                ]
                for row in writing:
                    self._tree.extend(row, replies[row][-1:])
        return [Reply(each) for each in replies]

    def _start(self, prompts: list[list[int]], max_tokens: int) -> None:
        """Replaces the tree with one that holds only these prompts."""
        capacity = sum(map(len, prompts)) + len(prompts) * max_tokens
        tree, states = TokenTree(len(prompts), capacity, caches=True), self._states
        known = [self._tree.find(each) for each in prompts]
        kept = list(dict.fromkeys(node for path in known for node in path))  # in the order of the new tree's nodes
        for row, (prompt, path) in enumerate(zip(prompts, known, strict=True)):
            tree.extend(row, prompt[: len(path)])
        tree.copy_cache(self._tree, kept)
        self._states = states.new_empty(capacity, states.shape[1])
        self._states[: len(kept)] = states[kept]
        self._tree, self._computed = tree, len(kept)
        for row, (prompt, path) in enumerate(zip(prompts, known, strict=True)):
            tree.extend(row, prompt[len(path) :])

    def _next_tokens(self, rows: list[int], decoding: Decoding) -> list[int]:
        while (start := self._computed) < len(self._tree.tokens):
            stop = min(start + _NODES_AT_ONCE, len(self._tree.tokens))
            self._states[start:stop] = self._model.get_decoder()(**self._tree.inputs(start, stop)).last_hidden_state[0]
            self._computed = stop
        ends, places = torch.tensor([self._tree.paths[row][-1] for row in rows]).unique(return_inverse=True)
        logits = self._model.get_output_embeddings()(self._states[ends]).float()
        if not decoding.temperature:
            return list(logits.argmax(-1)[places].tolist())
        logits /= decoding.temperature
        if decoding.top_p < 1:
            logits = TopPLogitsWarper(decoding.top_p)(ends, logits)
        # torch.multinomial gives the same odds, but draws a random number for every token of the vocabulary.
        totals = logits.softmax(-1).double().cumsum(-1)[places]
        return list(torch.searchsorted(totals, torch.rand(len(rows), 1) * totals[:, -1:], right=True)[:, 0].tolist())
