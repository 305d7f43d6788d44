import uuid

import pytest

import opsgym
from tests.support.api import Api, ok
from tests.support.sockets import Host, Socket


def over_rest(api):
    return ok(api.post("/v1/episodes", json={"env": "logistics"}))["id"]


def over_http(api):
    return ok(api.post("/envs/logistics/reset"))["id"]


def on_a_new_socket(api):
    with Socket(api.base_url) as socket:
        return socket.send("reset")["metadata"]["id"]


def in_a_new_session(api):
    return Host(api.base_url).call("start_episode")["structuredContent"]["id"]


def with_the_client(api):
    with opsgym.Client(str(api.base_url)) as client:
        return client.start("logistics").id


def seed_of(api, episode):
    ok(api.post(f"/v1/episodes/{episode}/end"))
    return api.episode(episode)["seed"]


@pytest.fixture
def new_project(deployed):
    key = deployed.new_key("--project", uuid.uuid4().hex)["key"]
    with Api(deployed.url.replace(deployed.key, key)) as api:
        yield api


@pytest.mark.parametrize("start", [over_rest, over_http, on_a_new_socket, in_a_new_session, with_the_client])
def test_starts_without_a_seed_take_0_and_then_the_next(new_project, start):
    assert [seed_of(new_project, start(new_project)) for _ in range(3)] == [0, 1, 2]


def test_a_repeated_start_takes_no_further_seed(new_project):
    request = {"json": {"env": "logistics"}, "headers": {"Idempotency-Key": "once"}}
    first, again = (ok(new_project.post("/v1/episodes", **request)) for _ in range(2))
    assert first == again
    assert seed_of(new_project, over_rest(new_project)) == 1


def test_local_mode_counts_on_after_a_restart(serve):
    server = serve()
    api = Api(server.url)
    assert seed_of(api, over_rest(api)) == 0
    server.kill()
    assert seed_of(api, over_rest(Api(server.ensure_running().url))) == 1
