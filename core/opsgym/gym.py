"""The Gymnasium adapter. It needs the `gym` extra."""

from collections.abc import Callable
from random import Random
from typing import Any

import gymnasium
from pydantic import BaseModel, ValidationError

from opsgym import registry
from opsgym.contract import AnyEnvironment, Privileged
from opsgym.env import make
from opsgym.episode import Episode
from opsgym.errors import InvalidInput
from opsgym.types import Json

__all__ = ["GymEnv"]


class _Documents(gymnasium.Space[Json]):
    """The JSON objects that a model accepts. `draw` gives one of them."""

    def __init__(self, model: type[BaseModel], draw: Callable[[Random], Json]) -> None:
        super().__init__()
        self._model = model
        self._draw = draw

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def contains(self, x: Any) -> bool:
        try:
            self._model.model_validate(x)
        except ValidationError:
            return False
        return True

    def sample(self, mask: Any = None, probability: Any = None) -> Json:
        return self._draw(Random(int(self.np_random.integers(2**53))))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Documents) and other._model is self._model


class GymEnv(gymnasium.Env[Json, Json]):
    """Takes the arguments of `opsgym.make`. Observations and actions are the same JSON objects."""

    def __init__(self, env: str, task: str | None = None, **settings: Any) -> None:
        self._env = make(env, task, **settings)
        self._rules = registry.find(env)(task, settings.get("config"), settings.get("options"))
        self._observation = _first_observation(self._rules, 0)
        self.action_space = _Documents(self._rules.action_type, self._random_action)
        self.observation_space = _Documents(
            self._rules.observation_type, lambda rng: _first_observation(self._rules, rng.getrandbits(53))
        )

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Json, Json]:
        if options:
            raise InvalidInput("invalid_reset", "Options hold for every episode, so give them to GymEnv itself.")
        super().reset(seed=seed)
        observation = self._observation = self._env.reset(seed)
        return observation, {"text": self._rules.describe(observation, None)}

    def step(self, action: Json) -> tuple[Json, float, bool, bool, Json]:
        """Running out of steps truncates an episode. Any other ending terminates it."""
        observation, reward, done, info = self._env.step(action)
        if not done:  # a last observation may offer no choice to sample from
            self._observation = observation
        truncated = done and self._env.state()["ending"] == "step_limit"
        extra = {"text": self._rules.describe(observation, info), "grade": self._env.grade()}
        return observation, reward, done and not truncated, truncated, {**info, **extra}

    def close(self) -> None:
        self._env.close()

    def _random_action(self, rng: Random) -> Json:
        policy = self._rules.policies.get("random")
        if policy is None or isinstance(policy, Privileged) or (action := policy(self._observation, rng)) is None:
            raise NotImplementedError(f"{self._rules.name} has no `random` policy that gives an action here.")
        return action


def _first_observation(rules: AnyEnvironment, seed: int) -> Json:
    return Episode.start(rules, "train", seed).observe()
