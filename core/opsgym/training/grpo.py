"""Improves an adapter on live rewards with TRL's `GRPOTrainer`, one decision to a group."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from opsgym.training import runs, weights
from opsgym.training.config import GrpoPlan
from opsgym.training.decisions import DecisionSampler

_FIRST_SEED = 10**9  # far from the scenarios that SFT has seen


def train(plan: GrpoPlan, folder: Path) -> None:
    practice = DecisionSampler(plan.rules(), plan.guide, plan.horizon)
    model, tokenizer = weights.load_to_train(plan.model, plan.layers, plan.seed)
    count = plan.steps * plan.groups
    seeds = range(first := _FIRST_SEED + plan.seed * count, first + count)
    decisions = {seed: practice.decision(seed) for seed in seeds}

    def roll_out(
        completion_ids: list[list[int]], seed: list[int], log_metric: Callable[[str, float], None], **rest: Any
    ) -> list[float]:
        texts = tokenizer.batch_decode(completion_ids, skip_special_tokens=True)
        end_tokens = weights.end_tokens(model, tokenizer)  # read late, since the trainer may add one
        outcomes = [
            practice.outcome(decisions[each], text if ids[-1] in end_tokens else None)
            for each, text, ids in zip(seed, texts, completion_ids, strict=True)
        ]
        log_metric("invalid", fmean(each.invalid for each in outcomes))
        log_metric("unparsed", fmean(each.unparsed for each in outcomes))
        return [each.reward for each in outcomes]

    config = GRPOConfig(
        **runs.arguments(folder, plan.seed),
        max_steps=plan.steps,
        num_generations=plan.group_size,
        per_device_train_batch_size=plan.group_size,
        gradient_accumulation_steps=plan.groups,
        # On a CPU a batch is one group, so that its rows share their prompt and need no padding.
        steps_per_generation=1 if weights.device() == "cpu" else plan.groups,
        learning_rate=plan.grpo_rate,
        temperature=plan.temperature,
        max_completion_length=plan.max_tokens,
    )
    rows = Dataset.from_list([{"prompt": each.prompt, "seed": seed} for seed, each in decisions.items()])
    trainer = GRPOTrainer(model, roll_out, config, train_dataset=rows, processing_class=tokenizer)
    runs.train(trainer, folder)
