"""Schedules the periodic jobs that every process with live episodes needs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from opsgym.background import Background
from opsgym.errors import OpsgymError, Unavailable
from opsgym.grading_pool import GradingPool
from opsgym.settings import Settings
from opsgym_storage import backlog
from opsgym_storage.redis.connection import Connection, location
from opsgym_storage.redis.episodes import LiveEpisodes
from opsgym_storage.redis.outbox import Outbox
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.evaluations import SHARED, Evaluations
from opsgym_worker.maintenance.archiver import Archiver, DeadLetterRetrier
from opsgym_worker.maintenance.reaper import Reaper

logger = logging.getLogger(__name__)

_AFTER_FAILURE_SECONDS = 1


class Scheduler(Background):
    """Runs periodic jobs on an event loop of its own. A job that fails is tried again after a second."""

    def __init__(self) -> None:
        super().__init__("scheduler")
        self._jobs: list[asyncio.Task[None]] = []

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
    while True:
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
            except Unavailable as outage:
                logger.warning("%s Finished episodes are kept, and will be stored by the next command.", outage)
        grader.close()
        await redis.close()

    try:
        yield scheduler, redis
    finally:
        scheduler.finish(last)
