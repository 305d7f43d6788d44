"""Drives sessions for a fixed time, and measures what the server did in it."""

import asyncio
import gc
import random
import statistics
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from itertools import count, cycle, islice
from typing import Any

from benchmarks.speed.scripts import scripts
from benchmarks.speed.servers import Server
from benchmarks.speed.sessions import Rest, Session, start_of
from opsgym.types import Json

Connect = Callable[[Server], AbstractAsyncContextManager[Any]]

BATCH = 256
_WARM_UP_SECONDS = 1


@dataclass
class Run:
    """The sessions add to it while it is `counting`, and finish their episodes once it is `over`."""

    counting: bool = False
    over: bool = False
    ready: asyncio.Event = field(default_factory=asyncio.Event)  # the warm-up may begin
    seconds: float = 0
    times: list[float] = field(default_factory=list)
    cpu: dict[str, float] = field(default_factory=dict)  # microseconds a step, by process

    @property
    def rate(self) -> float:
        return len(self.times) / self.seconds

    def milliseconds(self, percentile: int) -> float:
        return 1000 * statistics.quantiles(self.times, n=100)[percentile - 1]

    async def timed(self, request: Awaitable[Json], steps: int = 1) -> Json:
        started = time.perf_counter()
        reply = await request
        if self.counting:
            self.times += [time.perf_counter() - started] * steps
        return reply

    async def step(self, session: Session, number: int, action: Json, reward: float) -> None:
        _check(await self.timed(session.step(action, number)), action, reward)


def _check(reply: Json, action: Json, reward: float) -> None:
    if reply.get("reward") != reward:
        raise SystemExit(f"{action} should earn {reward}, but got {reply}.")


Player = Callable[[Any, Run, int], Awaitable[None]]


async def unpaced(session: Session, run: Run, index: int) -> None:
    """Whole episodes, back to back. A reset takes time, and does not count as a step."""
    run.ready.set()
    for seed, moves in islice(cycle(scripts()), index * 37 % len(scripts()), None):
        await session.reset(seed)
        for number, move in enumerate(moves, 1):
            await run.step(session, number, *move)
        if run.over:
            return


async def in_lockstep(session: Rest, run: Run, index: int) -> None:
    """Whole episodes, `BATCH` at a time. Each batch is sent only once the one before it is answered."""
    run.ready.set()
    episodes = cycle(scripts())
    while not run.over:
        batch = list(islice(episodes, BATCH))
        started = await session.post("/v1/starts", {"items": [start_of(each.seed) for each in batch]})
        ids = [each["id"] for each in started["items"]]
        for number, moves in enumerate(zip(*(each.moves for each in batch), strict=True), 1):
            items = [{"id": id, "action": action, "step": number} for id, (action, _) in zip(ids, moves, strict=True)]
            replies = (await run.timed(session.post("/v1/steps", {"items": items}), BATCH))["items"]
            for reply, move in zip(replies, moves, strict=True):
                _check(reply, *move)


def paced(interval: float, sessions: int) -> Player:
    """A step every `interval` seconds. Before the clock starts, each session plays to a random point of an episode."""
    turns, arrived = asyncio.Semaphore(256), asyncio.Barrier(sessions)

    async def play(session: Session, run: Run, index: int) -> None:
        rng = random.Random(index)
        episodes = islice(cycle(scripts()), index % len(scripts()), None)
        steps = ((seed, number, move) for seed, moves in episodes for number, move in enumerate(moves, 1))

        async def step() -> None:
            seed, number, move = next(steps)
            if number == 1:
                await session.reset(seed)
            await run.step(session, number, *move)

        async with turns:
            for _ in range(rng.randint(1, 5)):
                await step()
        await arrived.wait()
        run.ready.set()
        for due in count(time.monotonic() + rng.random() * interval, interval):
            await asyncio.sleep(due - time.monotonic())
            if run.over:
                return
            await step()

    return play


async def drive(
    server: Server,
    connect: Connect,
    play: Player,
    sessions: int,
    seconds: float,
    *,
    warm_up: float = _WARM_UP_SECONDS,
    watch: Callable[[], object] = lambda: None,
) -> Run:
    """`watch` is called once a second while steps count."""
    run = Run()
    scripts()
    async with AsyncExitStack() as opened:
        clients = [await opened.enter_async_context(connect(server)) for _ in range(sessions)]
        async with asyncio.TaskGroup() as players:
            for index, client in enumerate(clients):
                players.create_task(play(client, run, index))
            await run.ready.wait()
            gc.disable()  # a pause here would look like a slow server
            opened.callback(gc.enable)
            await asyncio.sleep(warm_up)
            before, started, run.counting = _cpu(server), time.monotonic(), True
            while (left := started + seconds - time.monotonic()) > 0:
                await asyncio.sleep(min(1, left))
                watch()
            run.counting, run.over, run.seconds = False, True, time.monotonic() - started
            run.cpu = {name: (now - before[name]) * 1e6 / len(run.times) for name, now in _cpu(server).items()}
    return run


def _cpu(server: Server) -> dict[str, float]:
    return server.cpu() | {"load": time.process_time()}


def spread(values: list[float], digits: int = 0) -> str:
    """The median, and the range."""
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"
