"""A stop of the server is never scored against the agent."""

import resource
import signal
import time

import pytest

from tests.support.api import TELL, TRACK, Api, ok, problem
from tests.support.processes import wait_for
from tests.support.sockets import Socket

IDLE = 3


def ending_of(api, episode):
    api.wait_stored(episode)
    record = api.episode(episode)
    return record["ending"], record["grade"]["score"]


@pytest.mark.slow
def test_an_episode_goes_on_after_a_freeze_and_one_that_does_not_has_no_score(serve):
    server = serve(OPSGYM_IDLE_SECONDS=IDLE)
    api = Api(server.url)
    resumed, left = api.start(), api.start()
    for each in (resumed, left):
        ok(api.step(each, TRACK))
    server.child.send_signal(signal.SIGSTOP)
    time.sleep(IDLE + 1.5)
    server.child.send_signal(signal.SIGCONT)
    time.sleep(0.3)  # lets the overdue reaper run, so that it has the chance to end the episode

    assert ok(api.step(resumed, TELL))["grade"]["score"] == 0.95
    assert ending_of(api, left) == ("errored", None)


def test_an_agent_that_goes_idle_after_a_restart_is_still_abandoned(serve):
    server = serve(OPSGYM_IDLE_SECONDS=IDLE)
    api = Api(server.url)
    returned, left = api.start(), api.start()
    server.stop()
    server.ensure_running()
    ok(api.step(returned, TRACK))
    assert [ending_of(api, each) for each in (returned, left)] == [("abandoned", 0.133333), ("errored", None)]


@pytest.mark.slow
def test_time_with_no_gateway_running_does_not_count_as_idle_time(stack, api, another):
    episode = api.start()
    ok(api.step(episode, TRACK))
    stack["gateway"].kill()
    worker = another("worker", OPSGYM_IDLE_SECONDS=5)
    time.sleep(8)  # the idle time, and then one more pass of the reaper
    worker.stop()
    stack.restore()
    assert ok(api.step(episode, TELL))["grade"]["score"] == 0.95


def test_an_episode_whose_socket_a_stopping_gateway_closed_has_no_score(api, another):
    gateway = another("gateway")
    with Socket(gateway.url) as socket:
        episode = socket.reset()["metadata"]["id"]
        socket.step(TRACK)
        gateway.stop()
    another("worker", OPSGYM_IDLE_SECONDS=0.5)
    assert ending_of(api, episode) == ("errored", None)


def test_a_local_server_with_a_full_disk_refuses_writes_and_then_recovers(serve):
    server = serve()
    api = Api(server.url)
    episode = api.start()
    ok(api.step(episode, TRACK))
    former = resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE, (1, former[1]))

    problem(api.get("/ready"), 503, "not_ready")
    problem(api.step(episode, TELL, 2), 503, "redis_unavailable")
    problem(api.post("/v1/episodes", json={"env": "logistics"}), 503, "redis_unavailable")
    assert api.episode(episode)["step_count"] == 1

    resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE, former)
    wait_for(lambda: api.get("/ready").is_success, "it to be ready")
    assert ok(api.step(episode, TELL, 2))["grade"]["score"] == 0.95
    assert ending_of(api, episode) == ("completed", 0.95)


def test_an_episode_that_could_not_be_stored_is_stored_after_a_restart(stack, serve):
    stack.sql("CREATE DATABASE refusing")
    url = stack.variables("migrate")["OPSGYM_DATABASE_URL"].rpartition("/")[0] + "/refusing"
    migration = stack.process("migrate")
    migration.env["OPSGYM_DATABASE_URL"] = url
    assert migration.start().child.wait(60) == 0
    stack.sql(
        """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TRIGGER full_disk BEFORE INSERT ON episodes EXECUTE FUNCTION refuse()""",
        database="refusing",
    )
    server = serve(OPSGYM_DATABASE_URL=url)
    api = Api(server.url)
    episode = api.start()
    assert [ok(api.step(episode, each))["done"] for each in (TRACK, TELL)] == [False, True]
    wait_for(lambda: api.get("/ready").status_code == 503, "it to see that episodes are not stored")

    server.stop()
    stack.sql("DROP TRIGGER full_disk ON episodes", database="refusing")
    assert ending_of(Api(server.ensure_running().url), episode) == ("completed", 0.95)
