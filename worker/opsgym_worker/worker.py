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
from opsgym_storage.throttle import Throttle
from opsgym_worker.broker import Broker
from opsgym_worker.chores import Chores
from opsgym_worker.housekeeping import housekeeping
from opsgym_worker.meter import Meter
from opsgym_worker.models import Models
from opsgym_worker.runner import Runner


class _Worker:
    def __init__(self, settings: Settings, database: Database, owner: str, chores: Chores, redis: Connection) -> None:
        self._concurrency = settings.worker_concurrency
        self._evaluations = Evaluations(database, owner)
        self.meter = Meter(self._evaluations)
        models = Models(settings, self.meter, Throttle(redis, settings.lease_seconds), chores)
        self.runner = Runner(settings, database, owner, models)
        self.broker = Broker(settings, self.runner.work)
        chores.every(0.2, "sweeper", lambda: asyncio.to_thread(self._sweep))
        often = min(1, settings.lease_seconds / 4)
        chores.every(often, "lease renewer", lambda: asyncio.to_thread(self.runner.leases.renew))
        chores.every(often, "slot renewer", models.renew_slots)

    def _sweep(self) -> None:
        queue, leases = self.runner.queue, self.runner.leases
        is_idle = queue.is_idle()
        self.meter.save(leases.evaluations())
        if is_idle:
            return
        queue.requeue_expired()
        self._evaluations.complete_finished()
        if waiting := queue.waiting():
            leases.make_room(self._concurrency)
            self.broker.top_up(waiting)


def run(settings: Settings, database: Database) -> None:
    """Work until SIGTERM or Ctrl-C. Each trial then commits the step that it is on and is handed back."""
    with housekeeping(settings, database) as (chores, redis):
        worker = _Worker(settings, database, SHARED, chores, redis)
        worker_shutting_down.connect(lambda **_: worker.runner.leases.stop(), weak=False)
        worker.broker.consume()
        with suppress(Unavailable):
            worker.meter.save()


@contextmanager
def in_background(
    settings: Settings, database: Database, owner: str, chores: Chores, redis: Connection
) -> Iterator[None]:
    """Run `owner`'s evaluations on threads of this process."""
    worker = _Worker(settings, database, owner, chores, redis)
    worker.runner.queue.requeue_orphans()
    worker.broker.consume_in_background()
    try:
        yield
    finally:
        worker.runner.leases.stop()
        worker.runner.leases.hand_back()
        worker.meter.save()
