"""One project cannot take what another needs. benchmarks/isolation measures how much it can slow another down."""

import socket
import uuid
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack
from random import Random
from urllib.parse import urlsplit

import pytest

from tests.faults.faults import memory_limit
from tests.support.api import TELL, TRACK, Api, ok, problem
from tests.support.processes import wait_for
from tests.support.sockets import Socket

LARGE_TURN = Random(0).randbytes(125_000).hex()  # it does not compress


@pytest.fixture
def key(stack):
    return stack.new_key("--project", uuid.uuid4().hex)["key"]


@pytest.fixture
def other_project(stack, key):
    """A client of a different project from `api`'s."""
    with Api(stack.url_with(key)) as client:
        yield client


def stall(url, path, key=None):
    """A connection that has sent a request's headers and one byte of its body."""
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=30)
    authorization = f"Authorization: Bearer {key}\r\n" if key else ""
    connection.sendall(
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{authorization}Content-Length: 9\r\n\r\n{{".encode()
    )
    return connection


@pytest.mark.parametrize("has_key", [False, True])
def test_stalled_bodies_use_up_only_their_own_callers_request_limit(stack, another, key, has_key):
    gateway, key = another("gateway", OPSGYM_MAX_REQUESTS=8), key if has_key else None
    staller, api = Api(gateway.url.replace(stack.key, key or "none")), Api(gateway.url)
    with ExitStack() as connections:
        for _ in range(12):
            connections.enter_context(stall(gateway.url, "/envs/logistics/mcp", key))
        wait_for(lambda: staller.post("/nowhere").status_code == 429, "the limit to be reached")
        assert ok(api.step(api.start(), TRACK))["reward"] == 0.5


def test_one_projects_sockets_leave_room_for_anothers(stack, another, key):
    gateway = another("gateway", OPSGYM_MAX_SOCKETS=2)
    greedy = gateway.url.replace(stack.key, key)
    with Socket(greedy) as first, Socket(greedy) as second, Socket(greedy) as third, Socket(gateway.url) as other:
        for each in (first, second, other):
            each.reset()
        assert third.refused("reset") == ("CAPACITY_REACHED", "overloaded")


def test_a_body_that_does_not_arrive_is_refused_and_its_connection_closed(serve):
    url = serve(OPSGYM_REQUEST_SECONDS=0.3).url
    for path in ("/envs/logistics/mcp", "/v1/episodes"):
        with stall(url, path) as connection:
            assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")


def until_refused(request):
    for _ in range(500):
        if not (response := request()).is_success:
            return response
    raise AssertionError("it was never refused")


def test_a_project_that_fills_its_share_of_redis_is_the_only_one_refused(stack, other_project, key, another):
    held = []

    def start():
        response = other_project.post("/v1/episodes", json={"env": "logistics", "seed": 0})
        held.extend([response.json()["id"]] if response.is_success else [])
        return response

    def fork():
        response = other_project.post(f"/v1/episodes/{held[0]}/forks")
        held.extend(each["id"] for each in response.json().get("items", ()))
        return response

    with stack.redis() as redis, memory_limit(redis, redis.info("memory")["used_memory"] + (24 << 20)):
        gateway = another("gateway")  # it reads the limit as it starts
        api, other_project.base_url = Api(gateway.url), gateway.url.replace(stack.key, key)
        ok(other_project.step(ok(start())["id"], TRACK, turn=LARGE_TURN))
        problem(until_refused(fork), 429, "memory_share_used")
        problem(until_refused(start), 429, "memory_share_used")
        forks = iter(held[1:])
        problem(
            until_refused(lambda: other_project.step(next(forks), TRACK, turn=LARGE_TURN)), 429, "memory_share_used"
        )

        episode = api.start()
        assert [ok(api.step(episode, each, turn=LARGE_TURN))["done"] for each in (TRACK, TELL)] == [False, True]
        ok(api.get("/ready"))

        for each in held:
            ok(other_project.post(f"/v1/episodes/{each}/end"))
        wait_for(lambda: start().is_success, "its stored episodes to make room")


def test_a_full_redis_is_not_ready(stack, api):
    with stack.redis() as redis, memory_limit(redis, 1):
        problem(api.get("/ready"), 503, "not_ready")
    ok(api.get("/ready"))


@pytest.mark.slow
def test_another_projects_grade_does_not_wait_behind_a_queue_of_grades(api, other_project):
    def end(caller, episode):
        return ok(caller.post(f"/v1/episodes/{episode}/end"))

    queued = [other_project.start("v2_train_medium", env="supply", seed=seed) for seed in range(12)]
    own = api.start("v2_train_easy", env="supply")
    with ThreadPoolExecutor(len(queued)) as threads:
        ends = [threads.submit(end, other_project, each) for each in queued]
        wait(ends, return_when=FIRST_COMPLETED)
        end(api, own)
        assert not all(each.done() for each in ends)


def test_a_fork_that_is_replayed_in_another_process_matches_its_parent(api):
    episode = api.start(config={"max_steps": 40}, env="spatial", task="movement_prediction")
    for _ in range(12):
        last = ok(api.step(episode, None, turn="nothing"))
    [fork] = ok(api.post(f"/v1/episodes/{episode}/forks"))["items"]
    assert fork["observation"] == last["observation"]
    steps = [ok(api.step(each, None, turn="nothing")) for each in (episode, fork["id"])]
    assert steps[0] | {"id": None} == steps[1] | {"id": None}
