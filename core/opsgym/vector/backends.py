"""Where a vector environment's episodes are played. Each episode has a slot, and fails or succeeds alone."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from opsgym.api.episodes import StartReply, StepReply
from opsgym.client import Client
from opsgym.env import make
from opsgym.errors import InvalidInput, NotFound, OpsgymError
from opsgym.types import Ending, Grade, Info, Json

_CONCURRENT_ENDS = 16  # there is no batch route for endings


class Started(NamedTuple):
    observation: Json
    id: str | None = None


class Stepped(NamedTuple):
    observation: Json
    reward: float
    info: Info
    ending: Ending | None
    grade: Grade | None


class InProcess:
    def __init__(self, count: int, settings: Json) -> None:
        self._envs = [make(**settings) for _ in range(count)]

    def start(self, seeds: dict[int, int]) -> Iterator[tuple[int, Started | OpsgymError]]:
        for slot, seed in seeds.items():
            yield slot, Started(self._envs[slot].reset(seed))

    def step(self, actions: dict[int, Json | None]) -> Iterator[tuple[int, Stepped | OpsgymError]]:
        for slot, action in actions.items():
            env = self._envs[slot]
            try:
                observation, reward, done, info = env.step(action)
            except InvalidInput as error:
                yield slot, error
            else:
                yield slot, Stepped(observation, reward, info, env.state()["ending"] if done else None, env.grade())

    def end(self, slots: Sequence[int]) -> list[tuple[int, Grade | None]]:
        return [(slot, self._envs[slot].end()) for slot in slots]

    def close(self) -> None:
        pass


class OnServer:
    def __init__(self, url: str, api_key: str | None, settings: Json) -> None:
        self._client = Client(url, api_key=api_key)
        self._settings = settings
        self._live: dict[int, StartReply | StepReply] = {}  # the last reply of each episode that has not ended

    def start(self, seeds: dict[int, int]) -> Iterator[tuple[int, Started | OpsgymError]]:
        self.end([slot for slot in seeds if slot in self._live])
        replies = self._client.start_many(seeds=seeds.values(), **self._settings)
        for slot, reply in zip(seeds, replies, strict=True):
            if isinstance(reply, OpsgymError):
                yield slot, reply
            else:
                self._live[slot] = reply
                yield slot, Started(reply.observation, reply.id)

    def step(self, actions: dict[int, Json | None]) -> Iterator[tuple[int, Stepped | OpsgymError]]:
        for slot, reply in zip(actions, self._replies(actions), strict=True):
            if isinstance(reply, OpsgymError):
                yield slot, reply
                continue
            self._live[slot] = reply
            if reply.done:
                del self._live[slot]
            yield slot, Stepped(reply.observation, reply.reward, reply.info, reply.ending, reply.grade)

    def _replies(self, actions: dict[int, Json | None]) -> list[StepReply | OpsgymError]:
        try:
            return self._client.step_many([self._live[slot] for slot in actions], list(actions.values()))
        except InvalidInput as error:
            if len(actions) == 1:
                return [error]
        # One action can make a whole request too large. Halving finds it, and repeating the other steps is safe.
        items, half = list(actions.items()), len(actions) // 2
        return self._replies(dict(items[:half])) + self._replies(dict(items[half:]))

    def end(self, slots: Sequence[int]) -> list[tuple[int, Grade | None]]:
        """An episode that the server has lost has no grade. After an error, this is safe to repeat."""
        with ThreadPoolExecutor(_CONCURRENT_ENDS) as threads:
            grades = list(zip(slots, threads.map(self._end, slots), strict=True))
        for slot in slots:
            del self._live[slot]
        return grades

    def _end(self, slot: int) -> Grade | None:
        try:
            return self._client.end(self._live[slot]).grade
        except NotFound:
            return None

    def close(self) -> None:
        with self._client:
            self.end(list(self._live))
