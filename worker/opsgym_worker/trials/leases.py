"""The leases that this process holds, and how many more it has room for."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Protocol

from opsgym_storage.sql.spending import Spending
from opsgym_storage.sql.trials import Checkpoint, Demand, Room, Trial

_POLICY_PLACES = 8
_MOST_AT_ONCE = 200  # trials in one leasing transaction
_HUNG_SECONDS = 2  # a trial that was told to stop this long ago, and has not, is waiting on a slow request
_UNRENEWED_SECONDS = 3  # leases are renewed every second, so by now the database has refused this worker's writes

Pool = tuple[str, ...]  # The trials of a pool compete for the same places. It is named by their models.


class Queue(Protocol):
    """Where trials come from: a `TrialQueue` in SQL, or a `ClaimQueue` over REST. Each method blocks."""

    def lease(self, most: int, room: Room) -> list[Trial]: ...
    def renew(self, held: Collection[Trial]) -> set[tuple[str, int]]: ...
    def save(self, evaluation_id: str, checkpoints: Collection[Checkpoint]) -> Spending: ...
    def release(self, *held: Trial, delay: float = 0, failed: bool = False) -> None: ...


class Interrupted(Exception):
    """The lease was lost, the evaluation stopped, another one needs the place, or this worker is stopping."""


class Lease:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.stopped_at: float | None = None
        self._awaited: asyncio.Future[None] | None = None

    def stop(self) -> None:
        """Have the trial stop before its next request. A request in flight is finished and stored first."""
        self.stopped_at = self.stopped_at or time.monotonic()
        if self._awaited and not self._awaited.done():
            self._awaited.set_exception(Interrupted())

    def check(self) -> None:
        if self.stopped_at:
            raise Interrupted

    async def wait_for(self, future: asyncio.Future[None]) -> None:
        """Raises `Interrupted` as soon as the trial must stop."""
        self.check()
        self._awaited = future
        await future
        self.check()

    async def wait(self, seconds: float) -> None:
        """Sleep, unless or until the trial must stop."""
        loop = asyncio.get_running_loop()
        elapsed = loop.create_future()
        loop.call_later(seconds, lambda: None if elapsed.done() else elapsed.set_result(None))
        await self.wait_for(elapsed)


class Places:
    """How many trials a worker plays at once.

    With a stated `concurrency`, all trials are one pool of that size. Otherwise built-in policies have a pool of a
    fixed size, since they would only flood the gateway, and each model's pool follows its limit.
    """

    def __init__(self, concurrency: int | None, places_for: Callable[[str], int]) -> None:
        self._concurrency = concurrency
        self._places_for = places_for

    def pool(self, models: Iterable[str]) -> Pool:
        return () if self._concurrency else tuple(sorted(models))

    def size(self, pool: Pool) -> int:
        return self._concurrency or sum(map(self._places_for, pool)) or _POLICY_PLACES

    def room(self, leases: Iterable[Lease]) -> Room:
        """Counts the leases now, and returns how many more trials of an evaluation may be taken.

        A project always gets its share of a pool, whatever the others hold, because their requests may hang and are
        never dropped. The shares add up to twice the pool's size, and none exceeds the size. A project may also use any
        part of the size that is free. A stopped trial whose request hangs gives up its place, up to a pool's size.
        """
        held, hung, long_ago = (
            Counter[tuple[Pool, str]](),
            Counter[tuple[Pool, str]](),
            time.monotonic() - _HUNG_SECONDS,
        )
        for lease in leases:
            key = self.pool(lease.trial.models), lease.trial.project
            if lease.stopped_at and lease.stopped_at < long_ago and hung[key] < self.size(key[0]):
                hung[key] += 1
            else:
                held[key] += 1

        def room(demand: Demand) -> int:
            pool = self.pool(demand.models)
            size, in_pool = self.size(pool), sum(count for (each, _), count in held.items() if each == pool)
            share = min(size, math.ceil(2 * size / demand.projects))
            return max(share - held[pool, demand.project], size - in_pool)

        return room


class Leases:
    def __init__(self, queue: Queue, places: Places) -> None:
        self._queue = queue
        self._places = places
        self._held: dict[Lease, None] = {}  # in the order in which they were taken
        self._confirmed_at = -math.inf
        self._is_stopping = False

    def held(self) -> list[Lease]:
        return list(self._held)

    def room(self) -> Room:
        return self._places.room(self._held)

    def are_confirmed(self) -> bool:
        """False if the leases have not been renewed lately, so that they may have gone to another worker."""
        return not self._held or time.monotonic() - self._confirmed_at <= _UNRENEWED_SECONDS

    async def take(self) -> list[Lease]:
        """Lease trials of the evaluation whose turn it is. Each is held until it is dropped."""
        if self._is_stopping:
            return []
        taken = list(map(Lease, await asyncio.to_thread(self._queue.lease, _MOST_AT_ONCE, self.room())))
        if not self._held:
            self._confirmed_at = time.monotonic()
        self._held.update(dict.fromkeys(taken))
        if self._is_stopping:
            self.stop()
        return taken

    def drop(self, lease: Lease) -> None:
        del self._held[lease]

    async def renew(self) -> None:
        if held := self.held():
            now, renewed = time.monotonic(), await asyncio.to_thread(self._queue.renew, [each.trial for each in held])
            self._confirmed_at = max(self._confirmed_at, now)
            for lease in held:
                if (lease.trial.episode_id, lease.trial.lease) not in renewed:
                    lease.stop()

    def make_room(self, starved: Demand) -> None:
        """Stop the newest trials of the project's largest evaluation in that pool, until the two are about level."""
        pool, long_ago = self._places.pool(starved.models), time.monotonic() - _HUNG_SECONDS
        rivals = [
            lease
            for lease in self._held
            if lease.trial.project == starved.project and self._places.pool(lease.trial.models) == pool
        ]
        if any(lease.stopped_at and lease.stopped_at >= long_ago for lease in rivals):
            return  # a place is about to be free
        playing = [lease for lease in rivals if not lease.stopped_at]
        for largest, count in Counter(lease.trial.evaluation for lease in playing).most_common(1):
            needed = min(starved.waiting - self.room()(starved), (count - starved.running) // 2)
            for lease in [each for each in reversed(playing) if each.trial.evaluation == largest][: max(0, needed)]:
                lease.stop()

    def stop_evaluation(self, evaluation: str) -> None:
        for lease in self._held:
            if lease.trial.evaluation == evaluation:
                lease.stop()

    def stop(self) -> None:
        """Take no more trials, and have each stop before its next request."""
        self._is_stopping = True
        for lease in self._held:
            lease.stop()
