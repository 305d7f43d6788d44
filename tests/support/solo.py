"""Episodes played in process, which every other way of playing must match."""

from contextlib import suppress

from opsgym import registry
from opsgym.agents.policy import PolicyAgent
from opsgym.api.episodes import Step
from opsgym.episode import Episode
from opsgym.types import Scenario


class Solo:
    """One of an environment's policies on one scenario."""

    def __init__(self, env, task=None, seed=0, policy="baseline", **options):
        self.rules = rules = registry.find(env)(task, options=options)
        agent = PolicyAgent(rules, rules.policies[policy], Scenario(env, rules.task, "train", seed))
        episode, steps = Episode.start(rules, "train", seed), []
        self.first = episode.observe()
        while not episode.progress.done:
            action = agent.move(self.first, steps).action
            episode, info = episode.step(action)
            outcome = {"reward": episode.progress.last_reward, "done": episode.progress.done, "info": info}
            steps.append(Step(step=len(steps) + 1, action=action, observation=episode.observe(), **outcome))
        self.actions = [step.action for step in steps]
        self.rewards = [step.reward for step in steps]
        self.observations = [step.observation for step in steps]
        self.grade = episode.progress.grade

    def calls(self):
        """The actions as `[tool, arguments]`."""
        return [self._call(action) for action in self.actions]

    def _call(self, action):
        meant = self.rules.action_type.model_validate(action)
        for tool in self.rules.tools():
            for source in (*(each for each in action.values() if isinstance(each, dict)), action):
                arguments = {name: source[name] for name in source if name in tool["parameters"].get("properties", ())}
                with suppress(ValueError):
                    if (
                        self.rules.action_type.model_validate(self.rules.action_from_call(tool["name"], arguments))
                        == meant
                    ):
                        return [tool["name"], arguments]
        raise AssertionError(f"no tool gives {action}")
