"""Puts a worker together, for its own process or for local mode."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from celery.signals import worker_shutting_down

from opsgym.errors import Unavailable
from opsgym.settings import Settings
from opsgym_storage.connection import Connection
from opsgym_storage.database import Database
from opsgym_storage.evaluations import SHARED, Evaluations
from opsgym_storage.history import History
from opsgym_storage.live import LiveEpisodes
from opsgym_storage.outbox import Outbox
from opsgym_worker.archiver import Archiver
from opsgym_worker.broker import Broker
from opsgym_worker.chores import Chores
from opsgym_worker.reaper import Reaper
from opsgym_worker.runner import Runner


@contextmanager
def housekeeping(settings: Settings, database: Database) -> Iterator[Chores]:
    """Archive finished episodes and end idle ones. On the way out, leave nothing in a Redis that dies with us."""
    redis = Connection(settings.redis_url)
    live = LiveEpisodes(redis)
    archiver = Archiver(live, Outbox(redis), History(database))
    reaper = Reaper(live, Evaluations(database))
    chores = Chores()
    with suppress(Unavailable):  # the jobs wait out an outage, and check again each time
        chores.once(archiver.bind())

    async def reap() -> None:
        await archiver.bind()
        await reaper.end_idle(settings.idle_seconds)

    chores.every(0.05, "archiver", archiver.drain)
    chores.every(min(10, settings.idle_seconds / 2), "reaper", reap)

    async def last() -> None:
        if settings.redis_url is None:
            await reaper.end_idle(0, trials=False)
            await archiver.drain(reclaim_after=0)
        await redis.close()

    try:
        yield chores
    finally:
        chores.finish(last)


def _start(settings: Settings, database: Database, owner: str, chores: Chores) -> tuple[Runner, Broker]:
    runner = Runner(settings, database, owner)
    broker = Broker(settings, runner.work)
    evaluations = Evaluations(database, owner)

    def sweep() -> None:
        runner.queue.requeue_expired()
        evaluations.complete_finished()
        if waiting := runner.queue.waiting():
            broker.top_up(waiting)

    chores.every(0.2, "sweeper", lambda: asyncio.to_thread(sweep))
    chores.every(min(1, settings.lease_seconds / 4), "lease renewer", lambda: asyncio.to_thread(runner.leases.renew))
    return runner, broker


def run(settings: Settings, database: Database) -> None:
    """Work until SIGTERM or Ctrl-C. Each trial then commits the step that it is on and is handed back."""
    with housekeeping(settings, database) as chores:
        runner, broker = _start(settings, database, SHARED, chores)
        worker_shutting_down.connect(lambda **_: runner.leases.stop(), weak=False)
        broker.consume()


@contextmanager
def in_background(settings: Settings, database: Database, owner: str, chores: Chores) -> Iterator[None]:
    """Run `owner`'s evaluations on threads of this process."""
    runner, broker = _start(settings, database, owner, chores)
    runner.queue.requeue_orphans()
    broker.consume_in_background()
    try:
        yield
    finally:
        runner.leases.stop()
        runner.leases.hand_back()
