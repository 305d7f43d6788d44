import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsgym import registry
from tests.careless.inputs import careless, examples, near, solo, tasks_of
from tests.support.api import ok

TURN = {"content": "Hm.", "prompt": [{"role": "user"}], "tool_calls": [{"id": "1"}], "views": {"a": {"content": ""}}}
USAGE = {"prompt_tokens": 1, "completion_tokens": 2, "cost": 0.5, "requests": 1, "seconds": 0.1}


def play(scene, episode, body):
    """One step more, or a refusal that leaves the episode as it was. True if the episode goes on."""
    before = scene.api.episode(episode)
    response = scene.post(f"/v1/episodes/{episode}/steps", body)
    after = scene.api.episode(episode)
    if response.is_success:
        assert after["steps"][:-1] == before["steps"] and after["step_count"] == before["step_count"] + 1
    else:
        assert after == before
    return after["ending"] is None


@pytest.mark.parametrize("env", registry.names())
def test_any_action_is_one_step_or_changes_nothing(scene, env):
    @examples(6)
    @given(st.sampled_from(tasks_of(env)), st.data())
    def holds(task, data):
        episode = scene.start(env, task=task)
        for action in solo(env, task).actions[:6]:
            if not play(scene, episode, {"action": data.draw(careless(action))}):
                break

    with scene.watched():
        holds()


def test_any_turn_and_usage_can_be_stored_and_exported(scene):
    @examples(30)
    @given(careless(TURN), careless(USAGE), st.sampled_from([None, *solo("logistics").actions]), st.booleans())
    def holds(turn, usage, action, with_usage):
        play(
            scene, scene.start(tags=["turns"]), {"action": action, "turn": turn, "usage": usage if with_usage else None}
        )

    with scene.watched():
        holds()
    for kind in ("jsonl", "csv", "sft"):
        query = {"format": kind, "tag": "turns", "min_score": 0}
        assert scene.api.get("/v1/export", params=query).raise_for_status().content


@pytest.mark.parametrize("env", registry.names())
def test_a_config_is_refused_or_can_be_played_and_graded(scene, env):
    @examples(12)
    @given(near(solo(env).rules.config.model_dump(mode="json")))
    def holds(config):
        if (response := scene.post("/v1/episodes", {"env": env, "config": config})).is_success:
            scene.started.add(episode := ok(response)["id"])
            all(play(scene, episode, {"action": action}) for action in solo(env).actions[:2])

    with scene.watched():
        holds()
