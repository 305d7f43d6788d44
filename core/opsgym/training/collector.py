"""Collects rollouts and validation scores from a model that is being trained, and checks that its rewards vary."""

import sys
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

from opsgym.errors import InvalidInput
from opsgym.training.chat_format import ChatFormat, Reply
from opsgym.training.config import PlayRunConfig
from opsgym.training.decisions import DecisionPlayer
from opsgym.training.rollouts import EpisodePlayer, Player, Rollout, has_spread
from opsgym.training.samplers import Decoding, Sampler, sampler_for

_FIRST_SEED = 10**9  # far from the scenarios that SFT has seen
_SEEDS_OF_A_RUN = 10**6
_MOST_PROBES, _FEWEST_WITH_SPREAD = 20, 2
_VALIDATED_AT_ONCE = 16


class RolloutCollector:
    def __init__(self, config: PlayRunConfig, model: Any, tokenizer: Any) -> None:
        self._config = config
        self._model = model
        self._chat = ChatFormat(model, tokenizer, native_tools=config.actions == "tools")
        self._player = self._new_player()

    def groups(self, numbers: Sequence[int], sampler: Sampler | None = None) -> list[list[Rollout]]:
        """The run's groups with these numbers, which choose their scenarios."""
        return self._groups(self._player, numbers, sampler)

    def validate(self, episodes: int) -> float:
        """The mean score of greedy play on the first scenarios of `validation`."""
        sample, scores = partial(self._sample, self._new_sampler(), 0), []
        for start in range(0, episodes, _VALIDATED_AT_ONCE):
            scores += self._player.scores("validation", range(episodes)[start:][:_VALIDATED_AT_ONCE], sample)
        return fmean(each or 0 for each in scores)

    def require_spread(self) -> None:
        """Raises if almost no group has rollouts with different rewards, since only such groups teach anything."""
        player, groups = self._new_player(), list[list[Rollout]]()
        while len(groups) < _MOST_PROBES and sum(map(has_spread, groups)) < _FEWEST_WITH_SPREAD:
            groups += self._groups(player, [-len(groups) - 1, -len(groups) - 2], None)
        found = f"{sum(map(has_spread, groups))} of {len(groups)} groups had any spread in reward"
        if sum(map(has_spread, groups)) < _FEWEST_WITH_SPREAD:
            advice = self._advice([each for group in groups for each in group])
            raise InvalidInput("no_reward_spread", f"Only {found}, so training would learn nothing. {advice}")
        print(f"Before training, {found}.", file=sys.stderr, flush=True)

    def _advice(self, rollouts: list[Rollout]) -> str:
        steps, config = sum(each.steps for each in rollouts), self._config
        if (unparsed := sum(each.unparsed for each in rollouts) / steps) > 0.5:
            return (
                f"{unparsed:.0%} of the replies held no action. Teach the format with `opsgym train sft` first, "
                f"or raise --max-tokens from {config.max_tokens} if they were cut off."
            )
        if not config.is_step_level and fmean(each.reward or 0 for each in rollouts) > 0.9:
            return "The model already solves this task. Choose a harder one."
        more_turns = f" or --max-turns from {config.max_turns}" if config.max_turns else ""
        return (
            f"Raise --temperature from {config.temperature:g}, --group-size from {config.group_size}{more_turns}, "
            "or start from a better model or an easier task."
        )

    def _new_player(self) -> Player:
        config = self._config
        if config.is_step_level:
            return DecisionPlayer(config.environment(), self._chat, config.guide or "baseline", config.horizon)
        return EpisodePlayer(config.environment(), self._chat, config.max_turns)

    def _new_sampler(self) -> Sampler:
        """A sampler may keep what it has computed, so none is used across an update of the weights."""
        return sampler_for(self._model.get_base_model(), self._chat.end_tokens)

    def _groups(self, player: Player, numbers: Sequence[int], sampler: Sampler | None) -> list[list[Rollout]]:
        seeds = [_FIRST_SEED + self._config.seed * _SEEDS_OF_A_RUN + each for each in numbers]
        sample = partial(self._sample, sampler or self._new_sampler(), self._config.temperature)
        return player.groups(seeds, self._config.group_size, sample)

    def _sample(self, sampler: Sampler, temperature: float, prompts: list[list[int]]) -> list[Reply]:
        return sampler(prompts, Decoding(self._config.max_tokens, temperature))
