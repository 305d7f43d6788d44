"""GRPO teaches a model with random weights a task that it can learn only from the scores of its own episodes."""

import json

import pytest
import torch
from trl import GRPOTrainer

from opsgym import registry
from opsgym.training import grpo
from tests.train import toy
from tests.train.conftest import adapter, curve, save_tiny_model

GRPO = "train grpo box --groups 16 --micro-batch 128 --grpo-rate 1e-3 --max-tokens 2"
CHANCE = 1 / len(toy.COLOURS)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("box"), toy.tokenizer())


@pytest.fixture
def warm(run, weights, monkeypatch):
    """An adapter that has learnt the format of an action from random play, and nothing else."""
    monkeypatch.setattr(registry, "find", {"box": toy.Box}.__getitem__)
    monkeypatch.setattr(registry, "names", lambda: ["box"])
    if not (folder := weights.parent / "box-sft").exists():
        sizes = "--batch-size 16 --epochs 4 --sft-rate 1e-2"
        run(f"train sft box --teacher random --model {weights} --output {folder} {sizes}")
    return folder


def score(run, adapter):
    printed = run(f"eval box --weights {adapter} --episodes 48 --max-tokens 2 --json").out
    return json.loads(printed)["summary"]["overall"]["mean_score"]


def test_the_score_rises_from_chance_to_over_nine_tenths_with_the_loss_on_the_models_own_tokens(run, warm, monkeypatch):
    compute_loss, words, trained, skipped = GRPOTrainer.compute_loss, toy.tokenizer(), set(), set()

    def watched(trainer, model, inputs, **rest):
        ids, is_real, in_loss = inputs["completion_ids"], inputs["completion_mask"] == 1, inputs["tool_mask"] == 1
        trained.update(ids[is_real & in_loss].tolist())
        skipped.update(ids[is_real & ~in_loss].tolist())
        # A first reply of an action and the end token is followed by one observation, and then the second reply.
        for row in in_loss[(ids[:, 1] == words.eos_token_id) & (is_real.sum(1) == 5)]:
            assert row[:5].tolist() == [True, True, False, True, True]
        return compute_loss(trainer, model, inputs, **rest)

    monkeypatch.setattr(GRPOTrainer, "compute_loss", watched)
    run(f"{GRPO} --steps 80 --model {warm} --output run")
    assert set(words.convert_tokens_to_ids(list(toy.COLOURS))) <= skipped and words.eos_token_id in trained
    assert max(curve("run", "reward")[0], curve("run", "validation")[0]) <= CHANCE
    assert score(run, "run") > 0.9


def test_with_the_advantages_negated_it_unlearns_and_the_best_adapter_is_kept(run, warm, monkeypatch):
    run(f"{GRPO} --steps 20 --model {warm} --output better")
    reward = grpo.reward
    monkeypatch.setattr(grpo, "reward", lambda **arguments: [-each for each in reward(**arguments)])
    assert "Kept the starting adapter" in run(f"{GRPO} --steps 8 --model better --output worse").err
    start, end = curve("worse", "validation")
    assert end < start
    torch.testing.assert_close(adapter("worse"), adapter("better"))


def test_rejection_sampling_learns_it_too(run, warm):
    sizes = "--rounds 3 --episodes 64 --group-size 32 --batch-size 16 --epochs 6 --sft-rate 3e-3 --max-tokens 2"
    run(f"train rft box --model {warm} --output run {sizes}")
    assert score(run, "run") > 2 * CHANCE
