"""The in-process API."""

import copy

from opsgym import registry
from opsgym.contract import AnyEnvironment
from opsgym.episode import Episode
from opsgym.errors import Conflict
from opsgym.types import Grade, Info, Json, Seed, Split
from opsgym.validation import clean, parse
from opsgym_services.records import Record


class _Reset(Record):
    split: Split
    seed: Seed


class Env:
    """Plays one episode at a time. Get one from `opsgym.make`."""

    def __init__(self, rules: AnyEnvironment, split: Split) -> None:
        self._rules = rules
        self._next = parse(_Reset, {"split": split, "seed": 0}, "reset")
        self._current: Episode | None = None

    def reset(self, seed: int | None = None) -> Json:
        """Start an episode and return its observation. With no seed: 0 at first, then the next one."""
        reset = self._next if seed is None else parse(_Reset, {"split": self._next.split, "seed": seed}, "reset")
        self._current = Episode.start(self._rules, reset.split, reset.seed)
        self._next = reset.replace(seed=reset.seed + 1)
        return self._current.observe()

    def step(self, action: Json | None) -> tuple[Json, float, bool, Info]:
        """Play an action and return `(observation, reward, done, info)`.

        A wrong action is a step like any other, and None counts as an invalid one. What is no action
        at all raises `InvalidInput`, and a step after the end raises `Conflict`; neither changes anything.
        """
        episode, info = self._episode.step(clean(action))
        self._current = episode
        return episode.observe(), episode.progress.last_reward, episode.progress.done, info

    def end(self) -> Grade:
        """End the episode now, unless it is over, and return its grade."""
        if not self._episode.progress.done:
            self._current = self._episode.end("ended_by_caller")
        grade = self.grade()
        assert grade is not None
        return grade

    def grade(self) -> Grade | None:
        """`{score, success, breakdown}`, or None until the episode is over."""
        return copy.deepcopy(self._episode.progress.grade)

    def state(self) -> Json:
        """The episode's counters and ending, with the hidden state under `state`. Never show it to an agent."""
        episode = self._episode
        return {**episode.progress.model_dump(mode="json"), "state": episode.state.model_dump(mode="json")}

    def fork(self) -> "Env":
        """An independent copy that goes on from this step."""
        return copy.copy(self)

    @property
    def _episode(self) -> Episode:
        if self._current is None:
            raise Conflict("no_episode", "There is no episode yet. Call reset() first.")
        return self._current


def make(
    env: str,
    task: str | None = None,
    *,
    split: Split = "train",
    config: Json | None = None,
    options: Json | None = None,
) -> Env:
    """An environment in this process, on its first task unless one is named.

    `config` overrides rewards and budgets; keys that it leaves out keep their defaults.
    """
    return Env(registry.find(env)(task, config, options), split)
