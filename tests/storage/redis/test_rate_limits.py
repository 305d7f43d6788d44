import asyncio
import math
import uuid

import pytest

from opsgym.settings import ModelEndpoint
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.rate_limits import EndpointLimits, Use


class Worker:
    def __init__(self, limits, model, config):
        self.limits, self.model, self.config = limits, model, config

    async def ask(self, wanted, project="p", held=0):
        """How many of the wanted requests may go."""
        granted, self.wait, self.surplus = await self.limits.admit(self.model, self.config, Use(project, held, wanted))
        return granted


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
            await steps(*(Worker(EndpointLimits(each, hold_seconds), model, config) for each in connections))
            await asyncio.gather(*(each.close() for each in connections))

        asyncio.run(main())

    return run


def test_workers_share_the_slots_and_one_is_free_again_once_reported(scenario):
    async def steps(first, second):
        assert [await first.ask(2), await second.ask(5), await second.ask(4, held=1)] == [2, 1, 0]
        assert second.wait == math.inf
        await first.ask(0, held=1)
        assert await second.ask(4, held=1) == 1

    scenario(steps, max_concurrency=3)


def test_a_dead_workers_slots_lapse(scenario):
    async def steps(first, second):
        assert [await first.ask(1), await second.ask(1)] == [1, 1]

    scenario(steps, hold_seconds=-1, max_concurrency=1)


def test_requests_are_spaced_to_the_rate_across_workers(scenario):
    async def steps(first, second):
        assert [await first.ask(5), await second.ask(1)] == [1, 0]
        assert 540 < second.wait <= 600

    scenario(steps, requests_per_minute=0.1)


def test_a_429_holds_back_every_worker_for_the_longest_wait_that_was_asked_for(scenario):
    async def steps(first, second):
        assert await second.limits.slowdown(first.model) is None
        await first.limits.report_429(first.model, 200, 7)
        await first.limits.report_429(first.model, 1, 6)
        slowdown = await second.limits.slowdown(first.model)
        assert (await second.ask(1), slowdown.concurrency) == (0, 6)
        assert 140 < second.wait <= 200.001 and slowdown.wait_seconds > 140

    scenario(steps, max_concurrency=9)


def test_freed_slots_go_to_the_project_that_is_under_its_share(scenario):
    async def steps(first, second):
        assert [await first.ask(9), await second.ask(9, "other")] == [4, 0]
        assert [await first.ask(5, held=1), await second.ask(9, "other"), await first.ask(5, held=1)] == [0, 2, 1]

    scenario(steps, max_concurrency=4)


def test_projects_take_turns_at_a_single_slot(scenario):
    async def steps(first, second):
        assert [await first.ask(2), await first.ask(1, "other")] == [1, 0]
        assert [await first.ask(1), await first.ask(1, "other")] == [0, 1]

    scenario(steps, max_concurrency=1)


def test_projects_take_turns_at_a_rate_however_often_each_asks(scenario):
    async def steps(first, second):
        admitted = []
        while len(admitted) < 7:
            admitted += [project for project in ("p", "p", "p", "other") if await first.ask(1, project)]
        assert admitted[:7].count("other") >= 3

    scenario(steps, requests_per_minute=1200)


def test_a_project_learns_of_its_surplus_only_while_another_waits_for_a_slot(scenario):
    async def steps(first, second):
        assert (await first.ask(8), await first.ask(0, held=8), first.surplus) == (8, 0, 0)
        assert await second.ask(8, "other") == 0
        assert (await first.ask(0, held=8), first.surplus) == (0, 4)
        assert (await first.ask(4, held=4), first.surplus) == (0, 0)
        assert await second.ask(8, "other") == 4

    scenario(steps, max_concurrency=8)
