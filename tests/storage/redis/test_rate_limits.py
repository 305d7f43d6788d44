import asyncio
import math
import uuid

import pytest

from opsgym.settings import ModelEndpoint
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.rate_limits import EndpointLimits, Slot


def slot(model, name):
    """A request named as "other/1" belongs to the project "other"."""
    return Slot(model, name.rpartition("/")[0] or "p", name)


@pytest.fixture(params=["local", "redis"])
def scenario(request, tmp_path):
    """Runs a test's steps with two workers' throttles on one endpoint."""
    url = (
        request.getfixturevalue("deployed").variables("worker")["OPSGYM_REDIS_URL"]
        if request.param == "redis"
        else tmp_path / "live.sqlite"
    )

    def run(steps, hold_seconds=600, **limits):
        async def main():
            connections, model = [Connection(url), Connection(url)], uuid.uuid4().hex
            config = ModelEndpoint(base_url="http://localhost", model="m", **limits)
            first, second = (EndpointLimits(each, hold_seconds) for each in connections)
            await steps(first, model, lambda name, throttle=second: throttle.admit(slot(model, name), config))
            await asyncio.gather(*(each.close() for each in connections))

        asyncio.run(main())

    return run


def test_a_slot_is_free_again_once_settled(scenario):
    async def steps(first, model, admit):
        assert [await admit("a", first), await admit("b"), await admit("c")] == [0, 0, math.inf]
        await first.settle(slot(model, "a"), "failed", 0)
        assert await admit("c") == 0

    scenario(steps, max_concurrency=2)


def test_a_dead_workers_slot_lapses_unless_renewed(scenario):
    async def steps(first, model, admit):
        assert [await admit("a", first), await admit("b")] == [0, 0]
        await EndpointLimits(first._redis, 600).renew([slot(model, "b")])
        assert await admit("c") == math.inf

    scenario(steps, hold_seconds=-1, max_concurrency=1)


def test_requests_are_spaced_to_the_rate_across_workers(scenario):
    async def steps(first, model, admit):
        assert await admit("a", first) == 0
        assert 540 < await admit("b") <= 600

    scenario(steps, requests_per_minute=0.1)


def test_a_429_halves_the_concurrency_and_answers_win_it_back(scenario):
    async def steps(first, model, admit):
        for name in "abcd":
            await admit(name)
        await first.settle(slot(model, "d"), "throttled", 0)
        await first.settle(slot(model, "c"), "failed", 0)
        assert ((await first.slowdown(model)).concurrency, await admit("e")) == (2, math.inf)
        for _ in range(3):
            await first.settle(slot(model, "b"), "answered", 0)
            await admit("b")
        assert [await admit("e"), await admit("f")] == [0, math.inf]

        await first.settle(slot(model, "e"), "throttled", 200)
        assert 140 < await admit("f") <= 200.001 and (await first.slowdown(model)).wait_seconds > 140

    scenario(steps)


def test_freed_slots_go_to_the_project_that_is_under_its_share(scenario):
    async def steps(first, model, admit):
        assert [await admit(name) for name in ("a", "b", "c", "d", "other/1")] == [0, 0, 0, 0, math.inf]
        for name in "abc":
            await first.settle(slot(model, name), "answered", 0)
        names = ("other/1", "other/2", "other/3", "e", "f")
        assert [await admit(name) for name in names] == [0, 0, math.inf, 0, math.inf]

    scenario(steps, max_concurrency=4)


def test_projects_take_turns_at_a_single_slot(scenario):
    async def steps(first, model, admit):
        assert [await admit("a"), await admit("other/1")] == [0, math.inf]
        await first.settle(slot(model, "a"), "answered", 0)
        assert [await admit("b"), await admit("other/1")] == [math.inf, 0]

    scenario(steps, max_concurrency=1)


def test_projects_take_turns_at_a_rate_however_often_each_asks(scenario):
    async def steps(first, model, admit):
        admitted = []
        while len(admitted) < 7:
            admitted += [name for name in ("a", "b", "c", "other/1") if not await admit(name)]
        assert admitted[:7].count("other/1") >= 3

    scenario(steps, requests_per_minute=1200)


def test_a_hung_request_counts_only_against_its_own_project(scenario):
    async def steps(first, model, admit):
        assert await admit("a") == 0
        await first.renew([slot(model, "a")], hung=[slot(model, "a")])
        assert [await admit("b"), await admit("other/1")] == [math.inf, 0]

    scenario(steps, max_concurrency=1)
