"""Lists of actions to play, worked out beforehand so that the clients cost little."""

from typing import NamedTuple

from opsgym import registry
from opsgym.agents.policy import PolicyAgent
from opsgym.api.episodes import Step
from opsgym.episode import Episode
from opsgym.types import Scenario

SPLIT = "train"


class Script(NamedTuple):
    scenario: tuple[str, str, int]
    actions: list


def actions_of(policy, env_name, task, split, seed, trial=0):
    """What a built-in policy plays in process, where nothing fails."""
    env = registry.find(env_name)(task, {}, {})
    agent = PolicyAgent(env, env.policies[policy], Scenario(env_name, task, split, seed), trial)
    episode, steps = Episode.start(env, split, seed), []
    first = episode.observe()
    while not episode.progress.done and (move := agent.move(first, steps)):
        episode, _ = episode.step(move.action)
        steps.append(Step.model_construct(action=move.action, observation=episode.observe()))
    return [step.action for step in steps]


def make_scripts(seeds_by_env):
    scenarios = [
        (name, task, seed)
        for name, seeds in seeds_by_env.items()
        for task in registry.find(name).tasks
        for seed in range(seeds)
    ]
    scripts = (
        Script((name, task, seed), actions_of("random" if seed % 2 else "baseline", name, task, SPLIT, seed))
        for name, task, seed in scenarios
    )
    return [script for script in scripts if script.actions]
