"""An agent that plays one of an environment's built-in policies."""

from dataclasses import dataclass

from opsgym.api.episodes import NewStep, Step
from opsgym.environment import AnyEnvironment, Policy, Privileged
from opsgym.episode import Episode
from opsgym.errors import InvalidInput
from opsgym.types import Json, Scenario


@dataclass(frozen=True)
class PolicyAgent:
    env: AnyEnvironment
    policy: Policy | Privileged
    scenario: Scenario
    trial: int = 0

    def move(self, first_observation: Json, steps: list[Step]) -> NewStep | None:
        """The next step, or None to end the episode."""
        rng = self.scenario.rng("policy", self.trial, len(steps))
        if isinstance(self.policy, Privileged):
            action = self.policy.act(self._private_copy(steps).state, rng)
        else:
            action = self.policy(steps[-1].observation if steps else first_observation, rng)
        return None if action is None else NewStep(action=action, step=len(steps) + 1)

    def after_refusal(self, move: NewStep, refusal: InvalidInput) -> None:
        """A built-in policy that sends no action is a fault in its environment, so nothing stands for it."""

    def _private_copy(self, steps: list[Step]) -> Episode:
        episode = Episode.start(self.env, self.scenario.split, self.scenario.seed, self.scenario.key)
        for step in steps:
            episode, _ = episode.step(step.action)
        return episode
