"""Improves an adapter on the rewards of its own play, with TRL's `GRPOTrainer`."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from opsgym.training import runs, weights
from opsgym.training.collector import RolloutCollector
from opsgym.training.config import GrpoRunConfig
from opsgym.training.rollouts import Rollout
from opsgym.training.samplers import vllm_sampler
from opsgym.types import Json


def train(config: GrpoRunConfig, folder: Path) -> None:
    model, tokenizer = weights.load_to_train(config.model, config.layers, config.seed)
    collector = RolloutCollector(config, model, tokenizer)
    if not runs.is_begun(folder):
        collector.require_spread()
    rollouts, micro_batch = config.groups * config.group_size, config.micro_batch or config.group_size
    arguments = GRPOConfig(
        **runs.arguments(folder, config.seed),
        max_steps=config.steps,
        num_generations=config.group_size,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=rollouts // micro_batch,
        learning_rate=config.grpo_rate,
        lr_scheduler_type="constant",
        beta=config.kl,
        scale_rewards="batch",  # scaled by group, a trifling difference would teach as much as a success
        temperature=config.temperature,
        max_completion_length=config.max_tokens,
        shuffle_dataset=False,
        use_vllm=weights.device() == "cuda" and bool(find_spec("vllm")),
    )
    # A row's prompt is only the number of its group. The real prompt comes from the environment.
    rows = Dataset.from_dict({"prompt": [str(each) for each in range(config.steps * config.groups)]})
    roll_out = partial(_roll_out, collector, config.group_size)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "You are using 'rollout_func'")  # the user can do nothing about it
        trainer = GRPOTrainer(model, reward, arguments, rows, processing_class=tokenizer, rollout_func=roll_out)
    validation = runs.Validation(partial(collector.validate, config.validation_episodes), config.validate_every)
    runs.train(trainer, folder, validation if config.validation_episodes else None)


def _roll_out(collector: RolloutCollector, group_size: int, prompts: list[str], trainer: Any) -> Json:
    sampler = vllm_sampler(trainer) if trainer.args.use_vllm else None
    rollouts = [each for group in collector.groups(list(map(int, prompts[::group_size])), sampler) for each in group]
    return {
        "prompt_ids": [each.prompt for each in rollouts],
        "completion_ids": [each.completion for each in rollouts],
        "env_mask": [list(map(int, each.is_own)) for each in rollouts],  # TRL takes the loss where this is 1
        "logprobs": [each.logprobs for each in rollouts] if sampler else None,
        "rollout": rollouts,
    }


def reward(rollout: list[Rollout], log_metric: Callable[[str, float], None], **rest: Any) -> list[float | None]:
    steps = sum(each.steps for each in rollout)
    log_metric("invalid", sum(each.invalid for each in rollout) / steps)
    log_metric("unparsed", sum(each.unparsed for each in rollout) / steps)
    return [each.reward for each in rollout]
