"""Plays an `Env`'s episodes on a server, through the REST client."""

import copy
from contextlib import suppress
from functools import cached_property, partial
from typing import Self

from opsgym import registry
from opsgym.api.episodes import EndReply, StartReply, StepReply, Turn, Usage
from opsgym.choices import DATASET_TASK
from opsgym.client import Client
from opsgym.environment import AnyEnvironment
from opsgym.episode import SETTLEMENT
from opsgym.errors import Conflict, Forbidden, NotFound
from opsgym.types import Info, Json, Progress, Split
from opsgym.validation import merged


class Remote:
    def __init__(
        self,
        client: Client,
        env: str,
        task: str | None,
        config: Json | None,
        options: Json | None,
        dataset: str | None = None,
        agent: str | None = None,
    ) -> None:
        self._client = client
        self._spec = env, task, config, options
        if dataset is not None:  # its version is fixed now, so that a newer one cannot change the labels midway
            found = client.dataset(dataset)
            dataset = f"{found.name}@{found.version}"
            self._spec = env, DATASET_TASK, config, found.options().model_dump()
        self._start = partial(client.start, env, task, config=config, options=options, dataset=dataset, agent=agent)
        self._last: StartReply | StepReply | None = None
        self.progress = Progress()

    @cached_property
    def environment(self) -> AnyEnvironment:
        """The installed environment, under the server's config. Only prompts and tools need it."""
        env, task, config, options = self._spec
        served = self._client.environment(env)
        registry.require_version(env, served.version)
        return registry.create(env, task, merged(served.config, config or {}), options)

    def start(self, split: Split, seed: int) -> Json:
        if self._last and not self.progress.done:
            with suppress(NotFound):  # the server has lost or deleted it, which must not block every later episode
                self.end()
        self._last, self.progress = self._start(split=split, seed=seed), Progress()
        return self._last.observation

    def step(self, action: Json | None, turn: Turn | None, usage: Usage | None) -> tuple[Json, Info]:
        assert self._last
        recorded = {name: each.model_dump() for name, each in (("turn", turn), ("usage", usage)) if each}
        try:
            self._last = reply = self._client.step(self._last, action, **recorded)
        except Conflict as conflict:
            if conflict.code == "episode_over":  # the server may have abandoned it, so fetch its ending
                self.end()
            raise
        self.progress = after_step(self.progress, reply)
        return reply.observation, reply.info

    def end(self) -> None:
        assert self._last
        self.progress = after_end(self.progress, self._client.end(self._last))

    def hidden_state(self) -> Json | None:
        """A server shows the state only after the end, and never to a play-only key."""
        if self._last and self.progress.done:
            with suppress(Forbidden):
                return self._client.episode(self._last).state
        return None

    def fork(self) -> Self:
        forked = copy.copy(self)
        if self._last and not self.progress.done:
            [forked._last] = self._client.fork(self._last)
        return forked


def after_step(progress: Progress, reply: StepReply) -> Progress:
    settlement = reply.info["reward_breakdown"].get(SETTLEMENT, 0.0) if reply.done else 0.0
    return progress.after(reply.reward).replace(ending=reply.ending, grade=reply.grade, settlement=settlement)


def after_end(progress: Progress, reply: EndReply) -> Progress:
    total = progress.total_reward if reply.total_reward is None else reply.total_reward
    return progress.replace(
        step_count=reply.step, ending=reply.ending, grade=reply.grade, total_reward=total, settlement=reply.reward
    )
