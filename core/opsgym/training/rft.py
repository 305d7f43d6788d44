"""Rejection sampling: the model plays, and is then fine-tuned on its best rollout of each scenario."""

import json
import sys
from pathlib import Path
from statistics import fmean, median

import transformers

from opsgym.training import sft, weights
from opsgym.training.collector import RolloutCollector
from opsgym.training.config import RftRunConfig
from opsgym.training.folders import DATA
from opsgym.training.rollouts import Rollout

_GROUPS_AT_ONCE = 4


def train_round(config: RftRunConfig, number: int, source: str, folder: Path) -> None:
    """Starts from the weights at `source`. Each round plays scenarios of its own."""
    model, tokenizer = weights.load_to_train(source, config.layers, config.seed)
    if not (data := folder / DATA).exists():
        collector = RolloutCollector(config, model, tokenizer)
        if number == 0:
            collector.require_spread()
        transformers.set_seed((config.seed + number) % 2**32)
        numbers, groups = range(number * config.episodes, (number + 1) * config.episodes), []
        for start in range(0, config.episodes, _GROUPS_AT_ONCE):
            groups += collector.groups(numbers[start : start + _GROUPS_AT_ONCE])
            mean = fmean(_reward(each) for group in groups for each in group)
            done = f"{len(groups)} of {config.episodes} scenarios played"
            print(f"Round {number + 1}: {done}, reward {mean:.3f}", file=sys.stderr, flush=True)
        folder.mkdir(exist_ok=True)
        unfinished = data.with_suffix(".part")
        unfinished.write_text("".join(_line(each) for each in _best(groups)))
        unfinished.replace(data)
    sft.fit(model, tokenizer, config, data, folder)


def _best(groups: list[list[Rollout]]) -> list[Rollout]:
    """The best rollout of each group, unless it is worse than the median best."""
    graded = [[each for each in group if each.reward is not None] for group in groups]
    bests = [max(group, key=_reward) for group in graded if group]
    lowest = median(map(_reward, bests))
    return [each for each in bests if _reward(each) >= lowest]


def _reward(rollout: Rollout) -> float:
    return rollout.reward or 0


def _line(rollout: Rollout) -> str:
    masks = [0] * len(rollout.prompt) + list(map(int, rollout.is_own))
    return json.dumps({"input_ids": rollout.prompt + rollout.completion, "assistant_masks": masks}) + "\n"
