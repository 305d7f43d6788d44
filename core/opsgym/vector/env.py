"""The Gymnasium vector environment that `opsgym.make_vec` returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray
from pydantic import BaseModel

from opsgym.environment import AnyEnvironment
from opsgym.episode import Episode
from opsgym.errors import Conflict, InvalidInput, OpsgymError, Unavailable
from opsgym.gym import Sampler, ending_info, step_info
from opsgym.types import Ending, Grade, Json, Seed
from opsgym.validation import parse
from opsgym.vector.backends import InProcess, OnServer, Stepped

Observations = tuple[Json, ...]
Mask = NDArray[np.bool_]


class _Seeds(BaseModel):
    seed: list[Seed | None]


@dataclass
class _Slot:
    sampler: Sampler
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    """It draws the seed of each episode that is given none."""
    observation: Json = field(default_factory=dict)
    started: bool = False
    grade: Grade | None = None
    """Set once the episode is over."""

    def next_seed(self) -> int:
        return int(self.rng.integers(2**53))


class _Call:
    """What a `step` or a `reset` has still to do, and its results so far. It outlives an error, so no step is lost."""

    def __init__(self, count: int, actions: list[Json | None] | None = None) -> None:
        self.actions = actions
        self.to_play: dict[int, Json | None] = {}
        self.to_start: dict[int, int] = {}
        self.rewards = np.zeros(count)
        self.terminated, self.truncated = np.zeros(count, bool), np.zeros(count, bool)
        self.infos: list[Json] = [{} for _ in range(count)]


class VecEnv(VectorEnv[Observations, Iterable[Json | None], Any]):
    def __init__(
        self, definition: AnyEnvironment, backend: InProcess | OnServer, count: int, mode: AutoresetMode | str
    ) -> None:
        modes = [each.value for each in AutoresetMode]
        if not isinstance(mode, AutoresetMode) and mode not in modes:
            raise InvalidInput.unknown("autoreset_mode", mode, modes)
        self.num_envs, self.autoreset_mode = count, AutoresetMode(mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self._definition, self._backend = definition, backend
        example = Episode.start(definition, "train", 0).observe()
        self._slots = [_Slot(Sampler(definition, example)) for _ in range(count)]
        self._unfinished: _Call | None = None
        self.single_action_space = self._slots[0].sampler.action_space()
        self.single_observation_space = self._slots[0].sampler.observation_space()
        self.action_space = spaces.Tuple(each.sampler.action_space() for each in self._slots)
        self.observation_space = spaces.Tuple(each.sampler.observation_space() for each in self._slots)

    @property
    def done(self) -> Mask:
        """Which slots hold an episode that is over."""
        return np.array([each.grade is not None for each in self._slots])

    def rules(self) -> str:
        """Everything that the grade depends on, written for a system prompt."""
        return self._definition.rules()

    def reset(
        self, *, seed: int | Iterable[int | None] | None = None, options: Json | None = None
    ) -> tuple[Observations, Json]:
        """`seed` has one for each slot, or is the first of consecutive ones. `options["reset_mask"]` chooses slots."""
        seeds, mask = self._seeds(seed), self._mask(options or {})
        if self._unfinished and not mask.all():
            raise _unfinished_step()
        super().reset(seed=seeds[0])
        self._unfinished, call = None, _Call(self.num_envs)
        for index in np.flatnonzero(mask).tolist():
            slot, given = self._slots[index], seeds[index]
            if given is not None:
                slot.rng = np.random.default_rng(given)
            slot.started, call.to_start[index] = False, slot.next_seed() if given is None else given
        self._start(call)
        return self._observations(), _batched(call.infos)

    def step(self, actions: Iterable[Json | None]) -> tuple[Observations, NDArray[np.float64], Mask, Mask, Json]:
        """After an error, call it again with the same actions. It then plays only those that were not answered."""
        given = list(actions) if isinstance(actions, Iterable) and not isinstance(actions, dict | str) else []
        if len(given) != self.num_envs:
            raise InvalidInput("invalid_action", f"step takes a list of {self.num_envs} actions, one for each slot.")
        if self._unfinished and self._unfinished.actions != given:
            raise _unfinished_step()
        call = self._unfinished = self._unfinished or self._plan(given)
        while call.to_play:
            self._play(call)
        if call.to_start:
            self._start(call)
        self._unfinished = None
        return self._observations(), call.rewards, call.terminated, call.truncated, _batched(call.infos)

    def end(self) -> list[Grade]:
        """End each episode that is not over, and return every slot's grade."""
        self._require_started()
        live = np.flatnonzero(~self.done).tolist()
        for index, grade in self._backend.end(live):
            self._slots[index].grade = grade or _no_grade()
        self._unfinished = None
        return [each.grade for each in self._slots if each.grade]

    def close_extras(self, **kwargs: Any) -> None:
        for slot in self._slots:
            slot.started = False
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _plan(self, actions: list[Json | None]) -> _Call:
        self._require_started()
        call = _Call(self.num_envs, actions)
        for index, (slot, action) in enumerate(zip(self._slots, actions, strict=True)):
            if slot.grade is None:
                call.to_play[index] = action
            elif self.autoreset_mode != AutoresetMode.DISABLED:
                call.to_start[index] = slot.next_seed()
        return call

    def _play(self, call: _Call) -> None:
        failure = None
        for index, result in self._backend.step(dict(call.to_play)):
            if isinstance(result, Unavailable):
                failure = result
            elif isinstance(result, InvalidInput) and call.to_play[index] is not None:
                # It costs a step, as in an evaluation, so that the slot keeps pace with the others.
                call.to_play[index], call.infos[index] = None, {"error": result.detail}
            else:
                del call.to_play[index]
                self._keep(call, index, result)
        if failure:
            raise failure

    def _keep(self, call: _Call, index: int, result: Stepped | OpsgymError) -> None:
        slot, info = self._slots[index], call.infos[index]
        if isinstance(result, OpsgymError):  # the server has lost the episode, or has ended it for being idle
            info["error"] = result.detail
            self._finish(call, index, "errored", _no_grade())
            return
        slot.observation, call.rewards[index] = result.observation, result.reward
        info |= step_info(self._definition, result.observation, result.info)
        if result.ending and result.grade:
            self._finish(call, index, result.ending, result.grade)
        else:
            slot.sampler.latest = result.observation

    def _finish(self, call: _Call, index: int, ending: Ending, grade: Grade) -> None:
        slot = self._slots[index]
        slot.grade = grade
        call.infos[index] |= ending_info(ending, grade)
        (call.truncated if ending == "step_limit" else call.terminated)[index] = True
        if self.autoreset_mode == AutoresetMode.SAME_STEP:
            call.infos[index] = {"final_obs": slot.observation, "final_info": call.infos[index]}
            call.to_start[index] = slot.next_seed()

    def _start(self, call: _Call) -> None:
        failure = None
        for index, result in self._backend.start(dict(call.to_start)):
            if isinstance(result, OpsgymError):
                failure = result
                continue
            slot, info = self._slots[index], call.infos[index]
            slot.observation = slot.sampler.latest = result.observation
            slot.started, slot.grade = True, None
            info |= {"text": self._definition.describe(result.observation, None), "seed": call.to_start.pop(index)}
            if result.id:
                info["id"] = result.id
        if failure:
            raise failure

    def _observations(self) -> Observations:
        return tuple(each.observation for each in self._slots)

    def _require_started(self) -> None:
        if not all(each.started for each in self._slots):
            raise Conflict("no_episode", "Not every slot has an episode yet. Call reset() first.")

    def _seeds(self, seed: int | Iterable[int | None] | None) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        given = range(int(seed), int(seed) + self.num_envs) if isinstance(seed, int | np.integer) else seed
        if len(seeds := parse(_Seeds, {"seed": given}, "reset").seed) != self.num_envs:
            raise InvalidInput("invalid_reset", f"There are {self.num_envs} slots, but {len(seeds)} seeds.")
        return seeds

    def _mask(self, options: Json) -> Mask:
        if options.keys() - {"reset_mask"}:
            raise InvalidInput("invalid_reset", "reset takes only the option reset_mask. Give the others to make_vec.")
        mask = np.asarray(options.get("reset_mask", [True] * self.num_envs))
        if mask.shape != (self.num_envs,) or mask.dtype != np.bool_:
            raise InvalidInput("invalid_reset", f"reset_mask must be {self.num_envs} booleans, one for each slot.")
        return mask


def _no_grade() -> Grade:
    return Grade(score=None, success=False, breakdown={}, causes=[])


def _unfinished_step() -> Conflict:
    return Conflict(
        "step_unfinished", "The last step failed part way. Repeat it with the same actions, or reset all slots."
    )


def _batched(infos: list[Json]) -> Json:
    """Gymnasium's form: for each key, an array of its values, and under `_key` a mask of the slots that have it."""
    batch: Json = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        has = batch[f"_{key}"] = np.array([key in info for info in infos])
        values = [info[key] for info in infos if key in info]
        if isinstance(values[0], dict) and key != "final_obs":
            batch[key] = _batched([info.get(key, {}) for info in infos])
        else:
            is_number = isinstance(values[0], int | float)
            batch[key] = np.zeros(len(infos), type(values[0])) if is_number else np.full(len(infos), None)
            batch[key][has] = values
    return batch
