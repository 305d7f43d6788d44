import asyncio

import pytest

from opsgym_gateway.http import throttle
from opsgym_gateway.http.throttle import LoopThrottle


@pytest.fixture
def clock(monkeypatch):
    """Time passes only when a request computes or is paused."""

    class Clock:
        now = paused = 0.0

        async def compute(self, seconds):
            self.now += seconds

    clock, sleep = Clock(), asyncio.sleep

    async def pause(seconds):
        clock.now += seconds + 1e-9
        clock.paused += seconds
        await sleep(0)

    monkeypatch.setattr(throttle, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(throttle.asyncio, "sleep", pause)
    return clock


def play(clock, requests):
    async def main():
        shared = LoopThrottle()
        for project, seconds in requests:
            await shared.run(project, clock.compute(seconds))

    asyncio.run(main())


def test_slow_requests_get_a_fifth_of_the_time_while_another_project_is_active(clock):
    play(clock, [("light", 0), ("heavy", 0.1)] * 200)
    assert 20 / clock.now == pytest.approx(0.2, rel=0.02)


@pytest.mark.parametrize("requests", [[("heavy", 0.1)], [("one", 0.002), ("other", 0.002)]])
def test_a_lone_project_and_ordinary_play_are_never_paused(clock, requests):
    play(clock, requests * 200)
    assert clock.paused == 0


def test_a_request_sees_its_results_errors_timeouts_and_cancellation():
    seen = []

    async def request():
        seen.append(await asyncio.to_thread(int, "7"))
        with pytest.raises(ValueError):
            await asyncio.to_thread(int, "x")
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.Event().wait()
        try:
            asyncio.current_task().cancel()
            await asyncio.Event().wait()
        finally:
            seen.append("cleaned up")

    async def main():
        await LoopThrottle().run("p", request())

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert seen == [7, "cleaned up"]
