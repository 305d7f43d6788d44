"""Sharing prefixes changes how long a model takes, and none of its results."""

from collections import Counter
from random import Random

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM
from trl.trainer import add_fused_lm_head

from opsgym.training import samplers, token_tree
from opsgym.training.samplers import Decoding, PaddedSampler, TreeSampler

WORDS, END = 12, [1]


def new_model(kind="llama"):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model(kind, vocab_size=WORDS, num_hidden_layers=2, initializer_range=0.3, **sizes)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config)
    assert token_tree.is_supported(model)
    return model


def related_sequences(rng, count=7):
    """Each starts as an earlier one does. Some are equal, and some are the start of another."""
    sequences = [rng.choices(range(WORDS), k=20)]
    while len(sequences) < count:
        start = rng.choice(sequences)[: rng.choice((1, 5, 15, 99))]
        sequences.append(start + rng.choices(range(WORDS), k=rng.choice((0, 3, 30))))
    return sequences


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(token_tree, "_BLOCK", 8)
    monkeypatch.setattr(samplers, "_NODES_AT_ONCE", 20)


@pytest.mark.parametrize(("kind", "seed"), [("llama", 0), ("llama", 1), ("qwen2", 2), ("qwen3", 3)])
def test_a_batch_has_the_same_loss_and_gradients(kind, seed):
    rng = Random(seed)
    sequences = related_sequences(rng)
    width = max(map(len, sequences)) + 2
    ids, mask = torch.zeros(2, len(sequences), width, dtype=torch.long)
    labels = torch.full_like(ids, -100)
    for row, sequence in enumerate(sequences):
        start = rng.randrange(3)  # TRL pads prompts on the left, and completions on the right
        ids[row, start : start + len(sequence)], mask[row, start : start + len(sequence)] = torch.tensor(sequence), 1
        for place in range(start + 1, start + len(sequence)):
            labels[row, place] = ids[row, place] if rng.random() < 0.5 else -100

    def results(shares):
        add_fused_lm_head(model := new_model(kind), outputs=("log_probs", "entropy", "is_top1"))
        if shares:
            token_tree.share_prefixes(model)
        output = model(input_ids=ids, attention_mask=mask, labels=labels, fused_lm_head=True)
        output.loss.backward()
        return dict(output), [each.grad for each in model.parameters()]

    torch.testing.assert_close(results(True), results(False), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_greedy_replies_are_the_same_turn_after_turn(seed):
    rng, padded, tree = Random(seed), PaddedSampler(new_model(), END), TreeSampler(new_model(), END)
    prompts = related_sequences(rng)
    for _ in range(3):
        replies = padded(prompts, Decoding(6))
        assert tree(prompts, Decoding(6)) == replies
        later = [
            prompt + reply.ids + rng.choices(range(WORDS), k=4) for prompt, reply in zip(prompts, replies, strict=True)
        ]
        prompts = [*rng.sample(later, 5), prompts[0], prompts[0][:3]]


@pytest.mark.parametrize("decoding", [Decoding(2, 1.5), Decoding(2, 4.0, 0.7)])
def test_equal_prompts_are_sampled_independently_and_by_the_same_odds(decoding):
    prompts = [[2, 3, 4]] * 3000
    counts = [
        Counter(tuple(each.ids) for each in sampler(new_model(), END)(prompts, decoding))
        for sampler in (PaddedSampler, TreeSampler)
    ]
    assert len(counts[1]) > 3 and all(abs(counts[0][each] - counts[1][each]) < 120 for each in counts[0] | counts[1])
