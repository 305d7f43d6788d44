import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsgym import registry
from tests.fuzz.inputs import corrupted, examples, mutated, solo, tasks_of
from tests.support.api import as_while_live, ok

pytestmark = pytest.mark.slow

TURN = {"content": "Hm.", "prompt": [{"role": "user"}], "tool_calls": [{"id": "1"}], "views": {"a": {"content": ""}}}
USAGE = {"prompt_tokens": 1, "completion_tokens": 2, "cost": 0.5, "requests": 1, "seconds": 0.1}


def play(target, episode, body):
    """Asserts that the request adds one step or changes nothing. Returns whether the episode is still live."""
    before = target.api.episode(episode)
    response = target.post(f"/v1/episodes/{episode}/steps", body)
    after = target.api.episode(episode)
    if response.is_success:
        assert as_while_live(after["steps"][:-1]) == before["steps"]
        assert after["step_count"] == before["step_count"] + 1
    else:
        assert after == before
    return after["ending"] is None


@pytest.mark.parametrize("env", registry.names())
def test_any_action_is_one_step_or_changes_nothing(target, env):
    @examples(6)
    @given(st.sampled_from(tasks_of(env)), st.data())
    def check(task, data):
        episode = target.start(env, task=task)
        for action in solo(env, task).actions[:6]:
            if not play(target, episode, {"action": data.draw(corrupted(action))}):
                break

    with target.checked_afterwards():
        check()


def test_any_turn_and_usage_can_be_stored_and_exported(target):
    @examples(30)
    @given(corrupted(TURN), corrupted(USAGE), st.sampled_from([None, *solo("logistics").actions]), st.booleans())
    def check(turn, usage, action, with_usage):
        play(
            target,
            target.start(tags=["turns"]),
            {"action": action, "turn": turn, "usage": usage if with_usage else None},
        )

    with target.checked_afterwards():
        check()
    for kind in ("jsonl", "csv", "parquet", "atif", "sft"):
        query = {"format": kind, "tag": "turns", "min_score": 0}
        assert target.api.get("/v1/export", params=query).raise_for_status().content


@pytest.mark.parametrize("env", registry.names())
def test_a_config_is_refused_or_can_be_played_and_graded(target, env):
    @examples(12)
    @given(mutated(solo(env).rules.config.model_dump(mode="json")))
    def check(config):
        if (response := target.post("/v1/episodes", {"env": env, "config": config})).is_success:
            target.started.add(episode := ok(response)["id"])
            all(play(target, episode, {"action": action}) for action in solo(env).actions[:2])

    with target.checked_afterwards():
        check()
