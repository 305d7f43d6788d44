"""The Gymnasium adapter. It needs the `gym` extra."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import gymnasium
from pydantic import BaseModel, ValidationError

from opsgym import registry
from opsgym.env import make
from opsgym.environment import AnyEnvironment, Privileged
from opsgym.episode import Episode
from opsgym.errors import InvalidInput
from opsgym.types import Ending, Grade, Info, Json

__all__ = ["GymEnv"]


class _JsonSpace(gymnasium.Space[Json]):
    """The space of JSON objects that a Pydantic model accepts. `draw` samples one."""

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
        return isinstance(other, _JsonSpace) and other._model is self._model


@dataclass
class Sampler:
    """Samples for the spaces. It is separate from GymEnv so that vector environments can pickle the spaces."""

    env: AnyEnvironment
    latest: Json

    def action_space(self) -> gymnasium.Space[Json]:
        return _JsonSpace(self.env.action_type, self.action)

    def observation_space(self) -> gymnasium.Space[Json]:
        return _JsonSpace(self.env.observation_type, self.observation)

    def observation(self, rng: Random) -> Json:
        return Episode.start(self.env, "train", rng.getrandbits(53)).observe()

    def action(self, rng: Random) -> Json:
        policy = self.env.policies.get("random")
        if policy is None or isinstance(policy, Privileged) or (action := policy(self.latest, rng)) is None:
            raise NotImplementedError(f"{self.env.name} has no `random` policy that gives an action here.")
        return action


def step_info(env: AnyEnvironment, observation: Json, info: Info) -> Json:
    """Vector environments stack each key's values in an array, so a key has one type or is absent."""
    rewards = {name: float(value) for name, value in info["reward_breakdown"].items()}
    return {"text": env.describe(observation, info), "valid": info["valid"], "reward_breakdown": rewards}


def ending_info(ending: Ending, grade: Grade) -> Json:
    score = math.nan if grade["score"] is None else float(grade["score"])
    return {"ending": ending, "success": grade["success"], "score": score}


class GymEnv(gymnasium.Env[Json, Json]):
    """Takes the arguments of `opsgym.make`. Observations and actions are the same JSON objects."""

    def __init__(self, env: str, task: str | None = None, **settings: Any) -> None:
        self._env = make(env, task, **settings)
        self._definition = registry.find(env)(task, settings.get("config"), settings.get("options"))
        self._sampler = Sampler(self._definition, Episode.start(self._definition, "train", 0).observe())
        self.action_space = self._sampler.action_space()
        self.observation_space = self._sampler.observation_space()

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Json, Json]:
        """With no seed, one is drawn from `np_random`, so that copies in a vector environment differ."""
        if options:
            raise InvalidInput("invalid_reset", "Options hold for every episode, so give them to GymEnv itself.")
        super().reset(seed=seed)
        self._sampler.latest = self._env.reset(int(self.np_random.integers(2**53)) if seed is None else seed)
        return self._sampler.latest, {"text": self._definition.describe(self._sampler.latest, None)}

    def step(self, action: Json) -> tuple[Json, float, bool, bool, Json]:
        """Running out of steps truncates an episode. Any other ending terminates it."""
        observation, reward, _, info = self._env.step(action)
        gym_info = step_info(self._definition, observation, info)
        if (grade := self._env.grade()) is None:
            self._sampler.latest = observation  # a final observation is not kept, since it may allow no action
            return observation, reward, False, False, gym_info
        ending = self._env.state()["ending"]
        gym_info |= ending_info(ending, grade)
        return observation, reward, ending != "step_limit", ending == "step_limit", gym_info

    def close(self) -> None:
        self._env.close()
