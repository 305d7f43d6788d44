"""Plays an episode for another harness, which asks the model. The prompts and parsing are those of `opsgym eval`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import cache

from opsgym import registry
from opsgym.agents.model import ModelAgent
from opsgym.agents.multi_role import Member, MultiRoleAgent
from opsgym.api.episodes import NewStep, Step
from opsgym.api.evaluations import Count
from opsgym.choices import Actions
from opsgym.client import Client
from opsgym.client.remote import Remote
from opsgym.env import EnvBackend, InProcess
from opsgym.errors import InvalidInput, OpsgymError
from opsgym.providers.endpoint import Answer
from opsgym.providers.errors import ContextOverflow
from opsgym.settings import ModelEndpoint
from opsgym.types import Grade, Json, Seed, Split
from opsgym_services.records import Record

Ask = Callable[[Json], Awaitable[Answer]]
"""Takes a request with `messages`, and any `tools`, in the format of chat completions."""


class Scenarios(Record):
    """Which episodes to play, and where. The names and defaults are those of `opsgym eval`."""

    env: str
    tasks: list[str] = []
    episodes: Count = 20
    seed: Seed = 0
    split: Split = "test"
    config: Json = {}
    options: Json = {}
    actions: Actions = "tools"
    url: str | None = None

    def each(self) -> Iterator[tuple[str, int]]:
        """Each task with each seed. The tasks alternate, so that a harness's first few samples cover them all."""
        environment = registry.find(self.env)
        tasks = [environment(task, self.config, self.options).task for task in self.tasks or environment.tasks]
        return ((task, seed) for seed in range(self.seed, self.seed + self.episodes) for task in dict.fromkeys(tasks))


@cache
def _client(url: str) -> Client:
    return Client(url)


class Rollout:
    def __init__(self, scenarios: Scenarios, task: str, seed: int, model: str, system_prompt: str | None) -> None:
        self._scenarios, self._seed, self._model, self._system_prompt = scenarios, seed, model, system_prompt
        spec = scenarios.env, task, scenarios.config, scenarios.options
        self._backend: EnvBackend = (
            Remote(_client(scenarios.url), *spec, agent=model) if scenarios.url else InProcess(registry.create(*spec))
        )

    async def play(self, ask: Ask, on_grade: Callable[[Grade], None]) -> None:
        """`on_grade` is called also if `ask` raises, since a harness stops an episode at its limits in that way."""
        agent = await asyncio.to_thread(self._agent, ask)
        first = await asyncio.to_thread(self._backend.start, self._scenarios.split, self._seed)
        steps: list[Step] = []
        try:
            with suppress(ContextOverflow):
                while not self._backend.progress.done:
                    steps.append(await asyncio.to_thread(self._step, agent, await agent.move(first, steps)))
        finally:
            if not self._backend.progress.done:
                self._backend.end()  # not on a thread, because a cancelled task could not wait for one
            grade = self._backend.progress.grade
            if grade is None or grade["score"] is None:
                raise OpsgymError("episode_errored", "The episode errored on the server, so it has no score.")
            on_grade(grade)

    def _agent(self, ask: Ask) -> ModelAgent | MultiRoleAgent:
        env = self._backend.environment
        config = ModelEndpoint(base_url="http://unused", model=self._model, actions=self._scenarios.actions)
        agent = ModelAgent(env, config.replace(response_format=False), ask, self._system_prompt)
        seats = env.seats()
        return (
            MultiRoleAgent(seats, {seat.role: Member(self._model, agent) for seat in seats.values()})
            if seats
            else agent
        )

    def _step(self, agent: ModelAgent | MultiRoleAgent, move: NewStep) -> Step:
        try:
            observation, info = self._backend.step(move.action, move.turn, move.usage)
        except InvalidInput as refusal:
            if refusal.code == "episode_too_large":
                raise ContextOverflow(refusal.detail) from None
            if (instead := agent.after_refusal(move, refusal)) is None:
                raise
            return self._step(agent, instead)
        progress = self._backend.progress
        return Step(**dict(move), observation=observation, info=info, reward=progress.last_reward, done=progress.done)
