"""Very many sessions at once: open sockets, live episodes, and more requests than a gateway takes."""

import asyncio
import random
import time
from collections import Counter
from itertools import cycle, islice

from benchmarks.speed.load import Run, drive, paced, spread, unpaced
from benchmarks.speed.scripts import scripts
from benchmarks.speed.servers import Server, live, rival, wait_until_idle
from benchmarks.speed.sessions import Refused, Rest, rest, socket
from benchmarks.stack import deployment, megabytes, peak_megabytes

_SOCKETS = 10_000
_INTERVAL = 10
_SECONDS = 50  # long enough for every socket to be pinged


async def sockets(rounds: int, seconds: float) -> None:
    ratios = []
    for _ in range(rounds):
        with deployment() as stack:
            ours = await _measure_open_sockets("opsgym", Server.of(stack))
        with rival("fastest") as server:  # the lighter form: the usual one would add 10,000 threads
            ratios.append(ours / await _measure_open_sockets("OpenEnv, fastest", server))
    print(f"The p99 is {spread(ratios, 2)} times OpenEnv's")


async def _measure_open_sockets(name: str, server: Server) -> float:
    """Returns the p99. Any error ends the benchmark."""
    await drive(server, socket, unpaced, 1, 0.2, warm_up=0.2)
    sizes = [megabytes(server.front)]

    def watch() -> None:
        sizes.append(megabytes(server.front))

    run = await drive(server, socket, paced(_INTERVAL, _SOCKETS), _SOCKETS, _SECONDS, warm_up=2, watch=watch)
    print(
        f"{name}: {len(run.times):,} steps and no error, median {run.milliseconds(50):.1f} ms, "
        f"p99 {run.milliseconds(99):.1f} ms, {(max(sizes) - sizes[0]) * 1024 / _SOCKETS:.1f} KB a session"
        f" on top of {sizes[0]:.0f} MB, {next(iter(run.cpu.values())):.0f} µs of CPU a step"
    )
    return run.milliseconds(99)


async def episodes(rounds: int, seconds: float) -> None:
    """The timed steps are on the waiting episodes themselves, nearly all of which the gateway must read back."""
    with deployment() as stack:
        server, redis, waiting = Server.of(stack), stack.redis(), []
        empty = redis.info("memory")["used_memory"]
        for count in (5000, 50_000):
            medians = []
            for _ in range(rounds):
                waiting += await four_steps_in(server, count - len(waiting))
                wait_until_idle(stack)
                size = (redis.info("memory")["used_memory"] - empty) / live(redis) / 1024
                random.Random(0).shuffle(waiting)
                medians.append(await _last_steps(server, [waiting.pop() for _ in range(500)]))
            print(f"{count:,} live: {size:.1f} KB of Redis each, median step {spread(medians, 2)} ms")


async def four_steps_in(server: Server, count: int) -> list[tuple[str, int]]:
    """Start episodes and play four steps of each. Returns their ids, each with the index of its script."""
    todo, started, run = islice(cycle(range(len(scripts()))), count), [], Run()

    async def start() -> None:
        async with rest(server) as session:
            for index in todo:
                await session.reset(scripts()[index].seed)
                started.append((session.episode, index))
                for number, move in enumerate(scripts()[index].moves[:4], 1):
                    await run.step(session, number, *move)

    await asyncio.gather(*(start() for _ in range(128)))
    return started


async def _last_steps(server: Server, chosen: list[tuple[str, int]]) -> float:
    run = Run(counting=True)
    async with rest(server) as session:
        for session.episode, index in chosen:
            await run.step(session, 5, *scripts()[index].moves[4])
    return run.milliseconds(50)


async def overload(rounds: int, seconds: float) -> None:
    """8,000 clients that pause only as `Retry-After` asks, between runs at the usual 256."""
    with deployment() as stack:
        server, refusals, waits = Server.of(stack), Counter[object](), Run(counting=True)

        class RetryingSession:
            def __init__(self, session: Rest) -> None:
                self._session = session

            async def reset(self, seed):
                await self._retry(self._session.reset, seed)

            async def step(self, action, number):
                return await self._retry(self._session.step, action, number)

            async def _retry(self, request, *arguments):
                while True:
                    started = time.perf_counter()
                    try:
                        return await request(*arguments)
                    except Refused as refusal:
                        waits.times.append(time.perf_counter() - started)
                        refusals[refusal.status, refusal.retry_after > 0] += 1
                        await asyncio.sleep(refusal.retry_after)

        async def usual() -> str:
            wait_until_idle(stack)
            return spread([(await drive(server, rest, unpaced, 256, seconds / 2)).rate for _ in range(rounds)])

        before = await usual()
        peak_before = peak_megabytes(server.front)
        during = await drive(
            server, rest, lambda session, *rest: unpaced(RetryingSession(session), *rest), 8000, 2 * seconds
        )
        after = await usual()
        print(f"Steps a second: {before} before, {during.rate:,.0f} during, {after} after")
        print(f"Refusals, by status and whether they had Retry-After: {dict(refusals)}")
        print(f"A refusal took {waits.milliseconds(50):.0f} ms at the median, and {waits.milliseconds(99):.0f} at p99")
        print(
            f"The gateway's peak: {peak_before:.0f} MB before, {peak_megabytes(server.front):.0f} MB with the overload"
        )
        print(f"Episodes left unfinished: {live(stack.redis())}")
