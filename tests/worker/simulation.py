"""Runs the real limiter against a simulated endpoint, on an event loop whose clock jumps to the next timer."""

import asyncio
import selectors
from collections import Counter
from contextlib import suppress
from random import Random
from types import SimpleNamespace

from opsgym.providers.errors import ProviderUnavailable
from opsgym.settings import ModelEndpoint
from opsgym_worker.models.limiter import ModelLimiter
from opsgym_worker.trials.leases import Lease

STEP_SECONDS = 0.02  # a trial's time at the gateway between two requests


class JumpingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return []


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.clock = JumpingSelector()
        super().__init__(self.clock)

    def time(self):
        return self.clock.now


def now():
    return asyncio.get_running_loop().time()


class Endpoint:
    """Serves `capacity` requests at once. It queues the others, or refuses them if it has a `retry_after`.

    A latency is `seconds` times a log-normal factor whose sigma is `spread`. Like a real server, it goes on working on
    a request whose client has timed out.
    """

    def __init__(self, capacity, seconds, *, retry_after=None, spread=0, flaky=0, seed=0):
        self.capacity, self.seconds, self.retry_after = capacity, seconds, retry_after
        self.spread, self.flaky, self.rng = spread, flaky, Random(seed)
        self.free_at = [0] * capacity
        self.open = self.most_open = 0
        self.outcomes, self.work_seconds = Counter(), 0

    async def ask(self, patience):
        if (self.retry_after is not None and self.open >= self.capacity) or self.rng.random() < self.flaky:
            self.outcomes["refused"] += 1
            await asyncio.sleep(0.01)
            raise ProviderUnavailable("429", self.retry_after or 0, throttled=True)
        work, start = self.seconds * self.rng.lognormvariate(0, self.spread), min(self.free_at)
        end = self.free_at[self.free_at.index(start)] = max(start, now()) + work
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        is_late = end - now() > patience
        await asyncio.sleep(min(end - now(), patience))
        self.open -= 1
        self.outcomes["timed out" if is_late else "answered"] += 1
        if is_late:
            raise ProviderUnavailable("timeout", timed_out=True)
        self.work_seconds += work


async def nothing(*arguments):
    return None


async def always():
    return True


class Simulation:
    """One worker, which starts trials as its places allow. It has no other worker to tell of a 429."""

    def __init__(self, endpoint, timeout=120, stated=None):
        self.endpoint, self.timeout, self.changed = endpoint, timeout, asyncio.Event()
        config = ModelEndpoint(base_url="http://localhost", model="m", timeout_seconds=timeout)
        shared = SimpleNamespace(report_429=nothing, slowdown=nothing)
        self.limiter = ModelLimiter("m", config, shared, stated=stated, is_ready=always, on_increase=self.changed.set)
        self.renewer = asyncio.create_task(self.renew())

    async def renew(self):
        while True:
            await asyncio.sleep(1)
            await self.limiter.renew()
            self.changed.set()

    async def trial(self, turns, project="p", evaluation="e", ask=None):
        lease = Lease(SimpleNamespace(project=project, evaluation=evaluation))
        while turns:
            await asyncio.sleep(STEP_SECONDS)
            with suppress(ProviderUnavailable):
                async with self.limiter.slot(lease):
                    await (ask or self.endpoint.ask)(self.timeout)
                turns -= 1

    async def evaluate(self, trials, turns=4, **whose):
        """Returns the share of the endpoint's capacity that was used, from the first request to the last."""
        playing = set()
        began, worked = now(), self.endpoint.work_seconds
        while trials or playing:
            self.changed.clear()
            while trials and len(playing) < self.limiter.places:
                playing.add(task := asyncio.create_task(self.trial(turns, **whose)))
                task.add_done_callback(lambda done: (playing.remove(done), self.changed.set(), done.result()))
                trials -= 1
            await self.changed.wait()
        return (self.endpoint.work_seconds - worked) / (self.endpoint.capacity * (now() - began))


def simulate(steps, endpoint, **settings):
    async def main():
        return await steps(Simulation(endpoint, **settings))

    with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
        return runner.run(main())
