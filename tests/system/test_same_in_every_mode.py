"""In process, in local mode and deployed, an episode is the same."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

import opsgym
from opsgym.envs.logistics import Logistics
from tests.support.api import Api, ok


def in_process(task, seed):
    """Good and bad moves mixed, so that refusals, mistakes and every ending are compared too."""
    env, rng = opsgym.make("logistics", task), Random(f"{task}{seed}")
    first = observation = env.reset(seed=seed)
    steps, done = [], False
    while not done:
        action = Logistics.policies[rng.choice(["reference", "baseline", "random"])](observation, rng)
        observation, reward, done, info = env.step(action)
        steps.append({"action": action, "observation": observation, "reward": reward, "done": done, "info": info})
    return {"first_observation": first, "steps": steps, **env.state()}


def over_rest(api, task, seed, expected):
    episode = api.start(task, seed=seed)
    for step in expected["steps"]:
        reply = ok(api.step(episode, step["action"]))
        assert {name: reply.get(name, step["action"]) for name in step} == step
    record = api.episode(episode)
    record["steps"] = [{name: step[name] for name in expected["steps"][0]} for step in record["steps"]]
    assert {name: record[name] for name in expected} == expected


@pytest.mark.parametrize("task", Logistics.tasks)
def test_many_seeds_give_identical_trajectories(local, deployed, task):
    expected = [in_process(task, seed) for seed in range(12)]
    assert {each["grade"]["success"] for each in expected} == {True, False}
    for server in (local, deployed):
        with Api(server.url) as api, ThreadPoolExecutor(10) as pool:
            for played in [pool.submit(over_rest, api, task, seed, each) for seed, each in enumerate(expected)]:
                played.result()
