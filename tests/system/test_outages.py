import json
import signal

import pytest

from tests.support.api import REROUTING, TELL, TRACK, Api, ok, problem
from tests.support.processes import wait_for


@pytest.mark.parametrize(
    ("part", "number", "code"),
    [
        ("tracking", 4, "service_unavailable"),
        ("inventory", 2, "service_unavailable"),
        ("crm", 5, "service_unavailable"),
        ("redis", 3, "redis_unavailable"),
    ],
)
def test_a_step_that_met_an_outage_applies_once_when_repeated(api, stack, part, number, code):
    episode = api.start("shipment_rerouting")
    for action in REROUTING[: number - 1]:
        ok(api.step(episode, action))
    stack[part].kill()

    refused = api.step(episode, REROUTING[number - 1], number)
    assert part in problem(refused, 503, code)["detail"].lower()
    assert refused.headers["retry-after"] == "1"
    assert part in problem(api.get("/ready"), 503, "not_ready")["detail"].lower()

    stack[part].ensure_running()
    for step, action in enumerate(REROUTING, 1):
        ok(api.step(episode, action, step))
    api.wait_stored(episode)
    assert [step["action"] for step in api.episode(episode)["steps"]] == REROUTING
    assert api.episode(episode)["grade"]["score"] == 1


def test_a_commit_that_lands_after_its_timeout_is_not_played_again(api, stack):
    episode = api.start()
    stack["redis"].child.send_signal(signal.SIGSTOP)
    try:
        problem(api.step(episode, TRACK, 1), 503, "redis_unavailable")
    finally:
        stack["redis"].child.send_signal(signal.SIGCONT)
    assert ok(api.step(episode, TRACK, 1))["reward"] == 0.5
    assert api.episode(episode)["step_count"] == 1


def test_a_full_redis_refuses_a_step_whole(api, stack):
    episode = api.start()
    stack.redis().config_set("maxmemory", 1)
    try:
        problem(api.step(episode, TRACK, 1), 503, "redis_unavailable")
        assert api.episode(episode)["steps"] == []
    finally:
        stack.redis().config_set("maxmemory", 0)
    assert ok(api.step(episode, TRACK, 1))["reward"] == 0.5


def test_play_goes_on_without_postgres_and_the_history_catches_up(api, stack):
    stack["postgres"].stop()
    episode = api.start()
    ok(api.step(episode, TRACK))
    ok(api.step(episode, TELL))
    problem(api.get("/v1/episodes"), 503, "database_unavailable")
    wait_for(lambda: stack.redis().xpending("opsgym:outbox", "archivers")["pending"], "the archiver to try")
    assert api.episode(episode)["grade"]["score"] == 0.95

    stack["postgres"].ensure_running()
    wait_for(lambda: not stack.redis().exists(f"opsgym:episode:{episode}"), "Redis to let go")
    assert stack.sql("SELECT score FROM episodes WHERE id = %s", episode) == [(0.95,)]


def test_an_episode_that_sql_refuses_is_kept_and_blocks_nothing(api, stack):
    stack["worker"].kill()
    stack.sql("ALTER TABLE episodes ADD CONSTRAINT refuse CHECK (agent <> 'poison')")
    bad, good = api.start(agent="poison"), api.start()
    for episode in (bad, good):
        ok(api.post(f"/v1/episodes/{episode}/end"))
    stack["worker"].ensure_running()

    api.wait_stored(good)
    assert stack.redis().smembers("opsgym:set_aside") == {bad.encode()}
    assert api.episode(bad)["ending"] == "ended_by_caller"


def test_an_episode_of_an_older_version_is_readable_but_not_playable(api, stack):
    episode = api.start()
    ok(api.step(episode, TRACK, 1))
    key = f"opsgym:episode:{episode}"
    origin = json.loads(stack.redis().hget(key, "origin")) | {"version": 0}
    stack.redis().hset(key, mapping={"origin": json.dumps(origin), "token": "older"})

    problem(api.step(episode, TELL), 409, "version_mismatch")
    assert ok(api.step(episode, TRACK, 1))["reward"] == 0.5
    assert api.episode(episode)["version"] == 0


def test_a_gateway_with_the_wrong_service_token_says_so(another):
    api = Api(another("gateway", OPSGYM_SERVICE_TOKEN="wrong").url)
    assert "OPSGYM_SERVICE_TOKEN" in problem(api.step(api.start(), TRACK), 503, "service_unavailable")["detail"]
