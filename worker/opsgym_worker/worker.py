"""Puts a worker together, for its own process or for local mode."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from celery.signals import worker_shutting_down

from opsgym.settings import Settings
from opsgym_storage.database import Database
from opsgym_storage.evaluations import SHARED, Evaluations
from opsgym_worker.broker import Broker
from opsgym_worker.chores import Chores
from opsgym_worker.housekeeping import housekeeping
from opsgym_worker.runner import Runner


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
