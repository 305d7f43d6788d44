"""`opsgym.make` and the `Env` that it returns, which plays episodes in this process or on a server."""

import copy
from typing import TYPE_CHECKING, Self, TypeAlias

from opsgym import registry
from opsgym.environment import AnyEnvironment
from opsgym.episode import Episode
from opsgym.errors import Conflict
from opsgym.types import Grade, Info, Json, Progress, Seed, Split
from opsgym.validation import clean, parse
from opsgym_services.records import Record

if TYPE_CHECKING:
    from opsgym.client.remote import Remote


class _ResetArguments(Record):
    split: Split
    seed: Seed


class _InProcess:
    _episode: Episode

    def __init__(self, env: AnyEnvironment) -> None:
        self._env = env

    @property
    def progress(self) -> Progress:
        return self._episode.progress

    def start(self, split: Split, seed: int) -> Json:
        key = None
        if split == "private":
            from opsgym.private_split import SplitSecret  # the settings are slow to import, and nothing else needs them
            from opsgym.settings import Settings

            key = SplitSecret.load(Settings.load()).scenario_key(self._env.name, self._env.task, seed)
        self._episode = Episode.start(self._env, split, seed, key)
        return self._episode.observe()

    def step(self, action: Json | None) -> tuple[Json, Info]:
        self._episode, info = self._episode.step(clean(action))
        return self._episode.observe(), info

    def end(self) -> None:
        self._episode = self._episode.end("ended_by_caller")

    def hidden_state(self) -> Json:
        return self._episode.state.model_dump(mode="json")

    def fork(self) -> Self:
        return copy.copy(self)


EnvBackend: TypeAlias = "_InProcess | Remote"  # where episodes are played. `start` is called before any other member


class Env:
    """Plays one episode at a time. Get one from `opsgym.make`."""

    def __init__(self, backend: EnvBackend, split: Split) -> None:
        self._backend = backend
        self._split = parse(_ResetArguments, {"split": split, "seed": 0}, "reset").split
        self._last_seed: int | None = None

    def reset(self, seed: int | None = None) -> Json:
        """Start an episode and return its observation. The default seed is 0, then the last seed plus 1."""
        if seed is None:
            seed = 0 if self._last_seed is None else self._last_seed + 1
        seed = parse(_ResetArguments, {"split": self._split, "seed": seed}, "reset").seed
        observation = self._backend.start(self._split, seed)
        self._last_seed = seed
        return observation

    def step(self, action: Json | None) -> tuple[Json, float, bool, Info]:
        """Play an action and return `(observation, reward, done, info)`.

        A wrong action is a step like any other, and None counts as an invalid one. A value that does not fit
        the action's schema raises `InvalidInput`, and a step after the end raises `Conflict`. Neither changes anything.
        """
        observation, info = self._started.step(action)
        progress = self._backend.progress
        return observation, progress.last_reward, progress.done, info

    def end(self) -> Grade:
        """End the episode now, unless it is over, and return its grade."""
        if not self._started.progress.done:
            self._backend.end()
        grade = self.grade()
        assert grade is not None
        return grade

    def grade(self) -> Grade | None:
        """`{score, success, breakdown, causes}`, or None until the episode is over."""
        return copy.deepcopy(self._started.progress.grade)

    def state(self) -> Json:
        """The episode's counters and ending, with the hidden state under `state`. Never show it to an agent."""
        return {**self._started.progress.model_dump(mode="json"), "state": self._backend.hidden_state()}

    def fork(self) -> "Env":
        """An independent copy that goes on from this step."""
        fork = copy.copy(self)
        fork._backend = self._started.fork()
        return fork

    def close(self) -> None:
        """End an unfinished episode, so that it stops counting against a server's limit of live episodes."""
        if self._last_seed is not None:
            self.end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _started(self) -> EnvBackend:
        if self._last_seed is None:
            raise Conflict("no_episode", "There is no episode yet. Call reset() first.")
        return self._backend


def make(
    env: str,
    task: str | None = None,
    *,
    split: Split = "train",
    config: Json | None = None,
    options: Json | None = None,
    url: str | None = None,
    api_key: str | None = None,
) -> Env:
    """An environment in this process, or on the server at `url`, on its first task unless one is named.

    `config` overrides rewards and budgets; keys that it leaves out keep their defaults.
    """
    if url is None:
        return Env(_InProcess(registry.find(env)(task, config, options)), split)

    from opsgym.client import Client, remote

    return Env(remote.Remote(Client(url, api_key=api_key), env, task, config, options), split)
