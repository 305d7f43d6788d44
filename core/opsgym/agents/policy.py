"""An agent that plays one of an environment's built-in policies."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from opsgym.api.episodes import NewStep, Step
from opsgym.environment import AnyEnvironment, Policy, Privileged
from opsgym.episode import Episode
from opsgym.errors import InvalidInput
from opsgym.types import Json, Scenario

# A policy may run a solver. It has threads of its own, so that no database call waits behind it.
_THREADS = ThreadPoolExecutor(32, "policy")


@dataclass
class PolicyAgent:
    env: AnyEnvironment
    policy: Policy | Privileged
    scenario: Scenario
    trial: int = 0
    # A privileged policy reads the hidden state, so the agent plays the same actions on an episode of its own.
    _episode: Episode | None = field(default=None, init=False)
    _actions: list[Json | None] = field(default_factory=list, init=False)

    def move(self, first_observation: Json, steps: list[Step]) -> NewStep | None:
        """The next step, or None to end the episode."""
        rng = self.scenario.rng("policy", self.trial, len(steps))
        if isinstance(self.policy, Privileged):
            action = self.policy.act(self._episode_after(steps).state, rng)
        else:
            action = self.policy(steps[-1].observation if steps else first_observation, rng)
        return None if action is None else NewStep(action=action, step=len(steps) + 1)

    async def move_in_thread(self, first_observation: Json, steps: list[Step]) -> NewStep | None:
        return await asyncio.get_running_loop().run_in_executor(_THREADS, self.move, first_observation, steps)

    def after_refusal(self, move: NewStep, refusal: InvalidInput) -> None:
        """A built-in policy's malformed action is a fault of its environment, so no step is played in its place."""

    def _episode_after(self, steps: list[Step]) -> Episode:
        """Plays only the steps that are new since the last call, unless the earlier ones have changed."""
        actions = [step.action for step in steps]
        episode, played = self._episode, len(self._actions)
        if episode is None or actions[:played] != self._actions:
            scenario = self.scenario
            episode, played = Episode.start(self.env, scenario.split, scenario.seed, scenario.key, scenario.row), 0
        for action in actions[played:]:
            episode, _ = episode.step(action)
        self._episode, self._actions = episode, actions
        return episode
