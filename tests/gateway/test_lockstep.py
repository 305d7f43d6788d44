import asyncio
import time
from contextvars import ContextVar

import pytest

from opsgym_gateway.http.throttle import LoopThrottle
from opsgym_gateway.lockstep import Lockstep, end_phase

NAME = ContextVar("name")


def test_a_group_finishes_each_phase_before_the_next_and_each_job_keeps_its_context():
    seen = []

    async def job():
        seen.append(f"{NAME.get()}1")
        await end_phase()
        seen.append(f"{NAME.get()}2")
        with pytest.raises(ValueError):
            await asyncio.to_thread(int, "x")
        return 1 / (NAME.get() != "b")

    async def main():
        lockstep, results = Lockstep("p", LoopThrottle()), []
        for name in "abc":
            NAME.set(name)
            results.append(lockstep.run(job()))
        return await asyncio.gather(*results, return_exceptions=True)

    assert list(map(type, asyncio.run(main()))) == [float, ZeroDivisionError, float]
    assert seen == ["a1", "b1", "c1", "a2", "b2", "c2"]


def test_a_job_finishes_though_its_caller_has_gone():
    async def main():
        lockstep, finished = Lockstep("p", LoopThrottle()), asyncio.Event()

        async def job():
            await asyncio.sleep(0.001)
            finished.set()

        lockstep.run(job()).cancel()
        await asyncio.wait_for(finished.wait(), 30)
        await lockstep.run(job())

    asyncio.run(main())


def test_another_project_runs_between_the_slow_jobs_of_a_batch():
    order = []

    async def job(name, seconds):
        time.sleep(seconds)  # noqa: ASYNC251
        order.append(name)

    async def main():
        throttle = LoopThrottle()
        heavy, light = Lockstep("heavy", throttle), Lockstep("light", throttle)
        batch = [heavy.run(job("heavy", 0.004)) for _ in range(5)]
        await asyncio.gather(*batch, light.run(job("light", 0)))

    asyncio.run(main())
    assert order.index("light") == 1
