import json

import pytest

from opsgym import registry
from opsgym.agents import parsing
from opsgym.agents.messages import Transcript
from opsgym.agents.policy import PolicyAgent
from opsgym.api.episodes import Step, Turn
from opsgym.episode import Episode
from opsgym.types import Scenario
from tests.support.configs import SMALL

CHATS = [(name, task) for name in registry.names() for task in registry.find(name).tasks]
CHATS = [(name, task) for name, task in CHATS if not registry.find(name)(task).seats()]


def played(env, policy, seed=3):
    agent = PolicyAgent(env, env.policies[policy], Scenario(env.name, env.task, "train", seed))
    episode, steps = Episode.start(env, "train", seed), []
    first = episode.observe()
    while not episode.progress.done and (move := agent.move(first, steps)):
        episode, info = episode.step(move.action)
        steps.append(Step(**dict(move), observation=episode.observe(), reward=0, done=False, info=info))
    return first, steps


def action_in(env, message):
    if "tool_calls" not in message:
        return parsing.action_in_text(env, message["content"])
    [call] = message["tool_calls"]
    return env.action_from_call(**call["function"])


@pytest.mark.parametrize("policy", ["reference", "random"])
@pytest.mark.parametrize(("name", "task"), CHATS)
def test_a_policys_chat_reads_back_as_its_actions_in_both_styles(name, task, policy):
    env = registry.find(name)(task, SMALL.get(name))
    first, steps = played(env, policy)
    for native_tools in (True, False):
        replies = Transcript(env, first, steps, native_tools).chat()[2::2]
        read = [env.action_type.model_validate(action_in(env, each)) for each in replies]
        assert steps and read == [env.action_type.model_validate(step.action) for step in steps]
        if policy == "reference":
            assert {"tool_calls" in each for each in replies} == {native_tools}


def test_words_that_do_not_mean_the_action_are_not_taught():
    env = registry.find("spatial")()
    first, [step] = played(env, "reference")
    step.turn = Turn(content='{"answer": "something else"}')
    assert json.loads(Transcript(env, first, [step]).chat()[-1]["content"]) == step.action
