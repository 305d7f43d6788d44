"""Schedules the periodic jobs that every process with live episodes needs."""

import asyncio
import logging
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from opsgym.errors import OpsgymError, Unavailable
from opsgym.grading_pool import GradingPool
from opsgym.settings import Settings
from opsgym_storage import backlog
from opsgym_storage.analytics.rollups.folding import fold
from opsgym_storage.redis.connection import Connection, location
from opsgym_storage.redis.episodes import LiveEpisodes
from opsgym_storage.redis.outbox import Outbox
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.evaluations import SHARED, Evaluations
from opsgym_worker.maintenance.archiver import Archiver, DeadLetterRetrier
from opsgym_worker.maintenance.reaper import Reaper

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

ResultT = TypeVar("ResultT")

logger = logging.getLogger(__name__)

_AFTER_FAILURE_SECONDS = 1
_SQL_THREADS = 16  # enough for every job at once, so that none waits for another


class Scheduler:
    """The worker's event loop, on a thread of its own, and its periodic jobs. A failed job waits a second."""

    def __init__(self) -> None:
        self.loop = new_event_loop()
        self.loop.set_default_executor(ThreadPoolExecutor(_SQL_THREADS, "sql"))
        self._jobs: list[asyncio.Task[None]] = []
        threading.Thread(target=self.loop.run_forever, name="worker", daemon=True).start()

    def once(self, job: Coroutine[Any, Any, ResultT]) -> ResultT:
        """Run `job` on the loop, and wait for its result."""
        return asyncio.run_coroutine_threadsafe(job, self.loop).result()

    def every(self, seconds: float, name: str, job: Callable[[], Awaitable[object]]) -> None:
        self.loop.call_soon_threadsafe(lambda: self._jobs.append(self.loop.create_task(_repeat(seconds, name, job))))

    def finish(self, last: Callable[[], Awaitable[None]]) -> None:
        """Stop the jobs, then run `last` and wait for it."""

        async def wind_down() -> None:
            for job in self._jobs:
                job.cancel()
            await asyncio.gather(*self._jobs, return_exceptions=True)
            await last()

        self.once(wind_down())


async def _repeat(seconds: float, name: str, job: Callable[[], Awaitable[object]]) -> None:
    failing = False
    task = asyncio.current_task()
    while task and not task.cancelling():  # a library may swallow the cancellation, or raise its own error for it
        try:
            await job()
        except Exception as error:
            if not failing:  # once for each outage, not once a second
                logger.warning("The %s is failing: %s", name, error, exc_info=not isinstance(error, OpsgymError))
            failing = True
        else:
            if failing:
                logger.warning("The %s is running again", name)
            failing = False
        await asyncio.sleep(_AFTER_FAILURE_SECONDS if failing else seconds)


@contextmanager
def run_maintenance(
    settings: Settings, database: Database, owner: str = SHARED, *, lasting: bool = True
) -> Iterator[tuple[Scheduler, Connection]]:
    """Archive finished episodes and, if the process is `lasting` rather than a short command, end idle ones.

    In local mode no other process may be running, so the history is brought up to date at the start and at the end.
    """
    redis, is_local = Connection(location(settings, database)), settings.redis_url is None
    live = LiveEpisodes(redis)
    outbox, evaluations = Outbox(redis), Evaluations(database)
    archiver = Archiver(live, outbox, Archive(database))
    grader = GradingPool(settings.grader_processes)
    reaper = Reaper(live, evaluations, grader)
    scheduler = Scheduler()
    with suppress(Unavailable):  # the jobs wait out an outage, and check again each time
        scheduler.once(archiver.bind())
        if is_local:
            scheduler.once(archiver.drain(reclaim_after=0))

    async def reap() -> None:
        await archiver.bind()
        await reaper.end_idle(settings.idle_seconds)

    async def roll_up() -> None:
        while await asyncio.to_thread(fold, database):
            pass

    scheduler.every(1, "rollup job", roll_up)
    scheduler.every(0.05, "archiver", archiver.drain)
    if lasting:
        scheduler.every(min(10, settings.idle_seconds / 2), "reaper", reap)
    scheduler.every(1, "dead-letter retrier", DeadLetterRetrier(outbox, evaluations).run)
    if not database.is_sqlite:
        scheduler.every(
            database.stall_seconds, "check for frozen writers", lambda: asyncio.to_thread(database.end_frozen)
        )

    async def last() -> None:
        if is_local:
            try:
                await reaper.end_trials(await asyncio.to_thread(backlog.trials_left_by, database, owner))
                await archiver.drain(reclaim_after=0)
                await roll_up()
            except Unavailable as outage:
                logger.warning("%s Finished episodes are kept, and will be stored by the next command.", outage)
        grader.close()
        await redis.close()

    try:
        yield scheduler, redis
    finally:
        scheduler.finish(last)
