"""Improves an adapter on live rewards with TRL's `GRPOTrainer`. Each group of replies answers one decision."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from opsgym.training import runs, weights
from opsgym.training.config import GrpoRunConfig
from opsgym.training.decisions import DecisionSampler

_FIRST_SEED = 10**9  # far from the scenarios that SFT has seen


def train(config: GrpoRunConfig, folder: Path) -> None:
    sampler = DecisionSampler(config.environment(), config.guide, config.horizon)
    model, tokenizer = weights.load_to_train(config.model, config.layers, config.seed)
    count = config.steps * config.groups
    seeds = range(first := _FIRST_SEED + config.seed * count, first + count)
    decisions = {seed: sampler.decision(seed) for seed in seeds}

    def roll_out(
        completion_ids: list[list[int]], seed: list[int], log_metric: Callable[[str, float], None], **rest: Any
    ) -> list[float]:
        texts = tokenizer.batch_decode(completion_ids, skip_special_tokens=True)
        end_tokens = weights.end_tokens(model, tokenizer)  # read late, since the trainer may add one
        results = [
            sampler.score_reply(decisions[each], text if ids[-1] in end_tokens else None)
            for each, text, ids in zip(seed, texts, completion_ids, strict=True)
        ]
        log_metric("invalid", fmean(each.invalid for each in results))
        log_metric("unparsed", fmean(each.unparsed for each in results))
        return [each.reward for each in results]

    arguments = GRPOConfig(
        **runs.arguments(folder, config.seed),
        max_steps=config.steps,
        num_generations=config.group_size,
        per_device_train_batch_size=config.group_size,
        gradient_accumulation_steps=config.groups,
        # On a CPU a batch is one group, whose rows have the same prompt and so need no padding.
        steps_per_generation=1 if weights.device() == "cpu" else config.groups,
        learning_rate=config.grpo_rate,
        temperature=config.temperature,
        max_completion_length=config.max_tokens,
    )
    rows = Dataset.from_list([{"prompt": each.prompt, "seed": seed} for seed, each in decisions.items()])
    trainer = GRPOTrainer(model, roll_out, arguments, train_dataset=rows, processing_class=tokenizer)
    runs.train(trainer, folder)
