import uuid

import pytest

from tests.support.api import REROUTING, TELL, TRACK, Api, act, ok, problem


def fork(api, episode, **fields):
    return api.post(f"/v1/episodes/{episode}/forks", json=fields)


@pytest.fixture
def parent(api):
    episode = api.start("shipment_rerouting", agent="me", config={"rewards": {"completion": 3}})
    for action in REROUTING:
        ok(api.step(episode, action, turn="thinking", usage={"prompt_tokens": 10, "completion_tokens": 1}))
    api.wait_stored(episode)
    return api.episode(episode)


@pytest.mark.parametrize("step", [0, 2, len(REROUTING) - 1])
def test_a_fork_replayed_with_its_parents_actions_ends_identically(api, parent, step):
    [started] = ok(fork(api, parent["id"], step=step))["items"]
    assert (
        started["observation"]
        == [parent["first_observation"], *(each["observation"] for each in parent["steps"])][step]
    )
    for number, action in enumerate(REROUTING[step:], step + 1):
        ok(api.step(started["id"], action, number, turn="thinking", usage=parent["steps"][0]["usage"]))

    child = api.episode(started["id"])
    differing = {name for name in parent if parent[name] != child[name]}
    assert differing - {"usage"} == {"id", "parent", "parent_step", "created_at", "ended_at"}
    assert (child["parent"], child["parent_step"]) == (parent["id"], step)
    assert child["usage"]["prompt_tokens"] == 10 * (5 - step)


def test_forks_played_differently_leave_a_live_parent_and_each_other_alone(api):
    episode = api.start()
    ok(api.step(episode, TRACK))
    before = api.episode(episode)
    ids = [each["id"] for each in ok(fork(api, episode, count=64, tags=["search"]))["items"]]
    assert ok(api.step(ids[0], act("issue_refund", order_id="ORD-88421")))["reward"] == -0.5
    assert ok(api.step(ids[63], TELL))["reward"] == 1.85

    assert len(set(ids)) == 64 and api.episode(episode) == before
    assert api.episode(ids[1])["steps"] == before["steps"] and api.episode(ids[1])["seed"] is None
    api.wait_stored(ids[63])
    assert [(each["id"], each["tags"]) for each in api.episodes(parent=episode)] == [(ids[63], ["search"])]


def test_a_repeated_request_gets_the_same_forks_though_the_parent_has_moved_on(api):
    episode, key = api.start(), {"Idempotency-Key": uuid.uuid4().hex}
    first = ok(api.post(f"/v1/episodes/{episode}/forks", json={"count": 3}, headers=key))
    ok(api.step(episode, TRACK))
    assert ok(api.post(f"/v1/episodes/{episode}/forks", json={"count": 3}, headers=key)) == first
    problem(api.post(f"/v1/episodes/{episode}/forks", headers=key), 409, "idempotency_key_reused")
    problem(api.post("/v1/episodes", json={"env": "logistics"}, headers=key), 409, "idempotency_key_reused")


def test_a_fork_that_could_not_be_played_is_refused(api, parent):
    problem(fork(api, parent["id"]), 409, "episode_over")
    problem(fork(api, parent["id"], step=6), 422, "unknown_step")
    assert "64" in problem(fork(api, parent["id"], step=0, count=65), 422, "invalid_request")["detail"]


def test_a_fork_of_a_trial_is_no_part_of_its_evaluation(api):
    evaluation = api.submit("reference", tasks=["order_tracking"], episodes=1)
    summary = api.finished(evaluation)["summary"]
    [started] = ok(fork(api, api.episodes(evaluation=evaluation)[0]["id"], step=1))["items"]
    ok(api.post(f"/v1/episodes/{started['id']}/end"))
    api.wait_stored(started["id"])
    assert api.finished(evaluation)["summary"] == summary


def test_forks_start_all_or_none(serve):
    api = Api(serve(OPSGYM_MAX_LIVE_EPISODES=4).url)
    episode = api.start()
    problem(fork(api, episode, count=4), 429, "too_many_episodes")
    ok(fork(api, episode, count=3))


def test_an_episode_that_no_longer_replays_identically_cannot_be_forked(deployed):
    api = Api(deployed.url)
    episode = api.start()
    ok(api.post(f"/v1/episodes/{episode}/end"))
    api.wait_stored(episode)
    deployed.sql("UPDATE episodes SET seed = 1 WHERE id = %s", episode)
    problem(fork(api, episode), 409, "drift")
    deployed.sql("UPDATE episodes SET version = 0 WHERE id = %s", episode)
    problem(fork(api, episode), 409, "version_mismatch")
    deployed.sql("DELETE FROM episodes WHERE id = %s", episode)
