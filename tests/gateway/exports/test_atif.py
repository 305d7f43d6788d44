import io
import json

import pytest
from atif import Trajectory

import opsgym
from opsgym import registry
from opsgym_gateway.exports.atif import trajectory
from tests.storage.records import record, step
from tests.support.api import Api
from tests.support.model import call, completion, in_turn


@pytest.fixture
def exported(local):
    """Evaluates an agent, and returns its first episode and that episode's validated trajectory."""

    def exported(agent, **settings):
        with Api(local.url) as api, opsgym.Client(local.url) as client:
            evaluation = api.finished(api.submit(agent, episodes=1, **settings))["id"]
            client.export(file := io.BytesIO(), evaluation=evaluation, format="atif")
            found = Trajectory.model_validate_json(file.getvalue().splitlines()[0])
            return client.episode(found.trajectory_id), found

    return exported


def results_of(found):
    return [result for each in found.steps if each.observation for result in each.observation.results]


def test_a_models_turn_is_one_step_with_a_result_for_each_call(exported, model):
    calls = [call("get_tracking", '{"order_id": "ORD-0"}'), call("get_tracking", "{broken")]
    model.script = in_turn(completion("Let me look.", calls, reasoning_content="Hm."))
    episode, found = exported("priced", tasks=["order_tracking"], system_prompt="Be brief.")
    system, user, first, *rest = found.steps

    assert [system.message, user.message] == [each["content"] for each in model.requests[0]["messages"]]
    assert (found.agent.model_name, found.agent.tool_definitions) == ("scripted", model.requests[0]["tools"])
    assert (first.message, first.reasoning_content, first.llm_call_count) == ("Let me look.", "Hm.", 1)
    assert [each.arguments for each in first.tool_calls] == [{"order_id": "ORD-0"}, {}]
    answers = [each["content"] for each in model.requests[1]["messages"] if each["role"] == "tool"]
    assert [(each.source_call_id, each.content) for each in first.observation.results] == [
        *zip((each.tool_call_id for each in first.tool_calls), answers, strict=True)
    ]
    assert len(rest) + 1 == len(model.requests) and found.extra["grade"] == episode.grade
    assert found.final_metrics.total_prompt_tokens == sum(each.metrics.prompt_tokens for each in (first, *rest))
    assert (found.final_metrics.total_cost_usd, found.final_metrics.extra["cost"]) == (None, episode.usage.cost)


@pytest.mark.parametrize("env", registry.names())
def test_a_policys_episode_in_any_environment_keeps_its_actions_and_rewards(exported, env):
    episode, found = exported(
        "baseline", env=env, tasks=[next(iter(registry.find(env).tasks))], config={"max_steps": 2}
    )
    assert episode.steps and [(each.extra["action"], each.extra["reward"]) for each in results_of(found)] == [
        (each.action, each.reward) for each in episode.steps
    ]
    assert {each.llm_call_count for each in found.steps[2:]} == {0}


def test_each_private_view_is_a_subagent(exported, model):
    model.script = lambda request: completion("{}")
    episode, found = exported("with-json", env="supply", tasks=["v2_train_easy"], config={"max_steps": 2})
    turns = [each for view in found.subagent_trajectories for each in view.steps if each.source == "agent"]
    assert len(turns) == len(model.requests) > len(episode.steps)
    referred = {each.trajectory_id for result in results_of(found) for each in result.subagent_trajectory_ref}
    assert referred == {each.trajectory_id for each in found.subagent_trajectories}


def test_a_fork_of_an_old_version_with_a_callers_own_turns_is_valid():
    calls = [{"name": "look", "input": {"at": 1}}, {"function": 3}]
    turns = [
        {"prompt": [{"role": ["odd"]}], "tool_calls": calls, "logprobs": "none", "token_ids": [None]},
        {"token_ids": [7], "logprobs": [{"token": "a", "logprob": -0.5}]},
    ]
    episode = record(version=0, steps=[*(step(turn=each) for each in turns), step()], parent="x", parent_step=1)
    _, inherited, own, bare = Trajectory.model_validate_json(json.dumps(trajectory(episode, None, {}))).steps
    assert (inherited.is_copied_context, inherited.metrics, inherited.tool_calls[0].arguments) == (
        True,
        None,
        {"at": 1},
    )
    assert (own.is_copied_context, own.metrics.completion_token_ids, own.metrics.logprobs) == (None, [7], [-0.5])
    assert json.loads(bare.message) == episode.steps[2].action
