"""Puts a worker together, for its own process or for local mode."""

import asyncio
import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from opsgym.errors import Unavailable
from opsgym.settings import Settings
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.rate_limits import EndpointLimits
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.episodes import History
from opsgym_storage.sql.evaluations import SHARED, Evaluations
from opsgym_storage.sql.judgings import Judgings
from opsgym_storage.sql.trials import TrialQueue
from opsgym_worker.broker import Broker
from opsgym_worker.chores import Chores
from opsgym_worker.gateway import Gateway
from opsgym_worker.housekeeping import housekeeping
from opsgym_worker.leases import Lease, Leases
from opsgym_worker.meter import Meter
from opsgym_worker.models import Models
from opsgym_worker.player import Player
from opsgym_worker.rater import Rater
from opsgym_worker.readiness import Readiness
from opsgym_worker.runner import Runner

logger = logging.getLogger(__name__)

# How long a stop waits for model requests in flight. The deployment files give a worker 150 s before they kill it.
_LOCAL_STOP_SECONDS, _STOP_SECONDS = 15, 120
_SLOT_SECONDS = 5  # how long a killed worker's requests keep their slots at an endpoint
_POLL_SECONDS = 0.05


class _Worker:
    def __init__(self, settings: Settings, database: Database, owner: str, chores: Chores, redis: Connection) -> None:
        self.queue = TrialQueue(database, owner, settings.lease_seconds)
        self._evaluations = Evaluations(database, owner)
        self._leases = Leases(self.queue, settings.worker_concurrency)
        self._meter = Meter(self.queue)
        gateway, failures = Gateway(settings), settings.max_trial_failures
        models = Models(settings, self._meter, Readiness(gateway), EndpointLimits(redis, _SLOT_SECONDS), chores)
        player = Player(gateway, Archive(database), models, self._meter, failures)
        rater = Rater(History(database), Judgings(database), models, self._meter, failures)

        def play(lease: Lease) -> None:
            (rater.rate if lease.trial.subject else player.play)(lease)

        runner = Runner(self.queue, self._leases, self._evaluations, self._meter, play, failures)
        self.broker = Broker(settings, runner.work)
        chores.every(0.2, "sweeper", lambda: asyncio.to_thread(self._sweep))
        often = min(1, settings.lease_seconds / 4)
        chores.every(often, "lease renewer", lambda: asyncio.to_thread(self._leases.renew))
        chores.every(often, "slot renewer", models.renew_slots)

    def stop(self, seconds: float) -> None:
        """Let each trial store its request in flight, for this long or until a stop signal, and hand all back."""
        with _stop_signals() as received:
            self._leases.stop()
            began, has_said = time.monotonic(), False
            while not received and any(
                time.monotonic() < (lease.stopped_at or began) + seconds for lease in self._leases.held()
            ):
                time.sleep(_POLL_SECONDS)
                if not has_said and time.monotonic() - began > 4 * _POLL_SECONDS and self._leases.held():
                    logger.warning("Waiting up to %g s for requests in flight. Ctrl-C again drops them.", seconds)
                    has_said = True
            with suppress(Unavailable):  # the leases then run out
                self._meter.save()
                for lease in self._leases.held():
                    self.queue.release(lease.trial)

    def _sweep(self) -> None:
        is_idle, held = self.queue.is_idle(), [lease.trial for lease in self._leases.held()]
        self._meter.save()
        self._meter.keep_only({lease.trial.evaluation for lease in self._leases.held()})
        if is_idle:
            return
        self.queue.requeue_expired(held)
        self._evaluations.complete_finished()
        if waiting := self.queue.waiting(self._leases.capacity()):
            self.broker.top_up(waiting)
        self._leases.make_room()


def run(settings: Settings, database: Database) -> None:
    """Work until SIGTERM or Ctrl-C."""
    with _stop_signals() as received, housekeeping(settings, database) as (chores, redis):
        worker = _Worker(settings, database, SHARED, chores, redis)
        consumer = worker.broker.consume()
        while not received and consumer.is_alive():
            time.sleep(_POLL_SECONDS)
        worker.stop(_STOP_SECONDS)
        if not received:
            raise Unavailable("broker_failed", "The worker can no longer read from its broker. Its log has the cause.")


@contextmanager
def in_background(
    settings: Settings, database: Database, owner: str, chores: Chores, redis: Connection
) -> Iterator[None]:
    """Run `owner`'s evaluations on threads of this process."""
    worker = _Worker(settings, database, owner, chores, redis)
    worker.queue.requeue_orphans()
    worker.broker.consume()
    try:
        yield
    finally:
        worker.stop(_LOCAL_STOP_SECONDS)


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """During the block, SIGTERM and Ctrl-C are only added to the list."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = {number: signal.signal(number, lambda each, _: received.append(each)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
