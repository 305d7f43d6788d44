"""The chores that a process with live episodes needs, whether or not it runs trials."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from opsgym.errors import Unavailable
from opsgym.grading_pool import GradingPool
from opsgym.settings import Settings
from opsgym_storage import backlog
from opsgym_storage.redis.connection import Connection, location
from opsgym_storage.redis.episodes import LiveEpisodes
from opsgym_storage.redis.outbox import Outbox
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.evaluations import SHARED, Evaluations
from opsgym_worker.archiver import Archiver
from opsgym_worker.chores import Chores
from opsgym_worker.reaper import Reaper
from opsgym_worker.set_aside import SetAside

logger = logging.getLogger(__name__)


@contextmanager
def housekeeping(
    settings: Settings, database: Database, owner: str = SHARED, *, lasting: bool = True
) -> Iterator[tuple[Chores, Connection]]:
    """Archive finished episodes and, unless this process is only a passing command, end idle ones.

    In local mode no other process may be running, so the history is brought up to date at the start and at the end.
    """
    redis, is_local = Connection(location(settings, database)), settings.redis_url is None
    live = LiveEpisodes(redis)
    outbox, evaluations = Outbox(redis), Evaluations(database)
    archiver = Archiver(live, outbox, Archive(database))
    grader = GradingPool(settings.grader_processes)
    reaper = Reaper(live, evaluations, grader)
    chores = Chores()
    with suppress(Unavailable):  # the jobs wait out an outage, and check again each time
        chores.once(archiver.bind())
        if is_local:
            chores.once(archiver.drain(reclaim_after=0))

    async def reap() -> None:
        await archiver.bind()
        await reaper.end_idle(settings.idle_seconds)

    chores.every(0.05, "archiver", archiver.drain)
    if lasting:
        chores.every(min(10, settings.idle_seconds / 2), "reaper", reap)
    chores.every(1, "care of set-aside episodes", SetAside(outbox, evaluations).tend)
    if not database.is_sqlite:
        chores.every(database.patience, "watch for frozen writers", lambda: asyncio.to_thread(database.end_frozen))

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
        yield chores, redis
    finally:
        chores.finish(last)
