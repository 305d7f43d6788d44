"""Assembles a worker, for its own process or for local mode."""

import asyncio
import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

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
from opsgym_worker.maintenance.scheduler import Scheduler, run_maintenance
from opsgym_worker.trials.budgets import BudgetTracker
from opsgym_worker.trials.gateway_client import GatewayClient, Readiness
from opsgym_worker.trials.judge import JudgeExecutor
from opsgym_worker.trials.leases import Lease, Leases
from opsgym_worker.trials.model_calls import ModelCaller
from opsgym_worker.trials.runner import TrialExecutor, TrialRunner

logger = logging.getLogger(__name__)

# How long a stop waits for model requests in flight. The deployment files give a worker 150 s before they kill it.
_LOCAL_STOP_SECONDS, _STOP_SECONDS = 15, 120
_SLOT_SECONDS = 5  # how long a killed worker's requests keep their slots at an endpoint
_POLL_SECONDS = 0.05


class _Worker:
    def __init__(
        self, settings: Settings, database: Database, owner: str, scheduler: Scheduler, redis: Connection
    ) -> None:
        self.queue = TrialQueue(database, owner, settings.lease_seconds)
        self._evaluations = Evaluations(database, owner)
        self._leases = Leases(self.queue, settings.worker_concurrency)
        self._budgets = BudgetTracker(self.queue)
        gateway, failures = GatewayClient(settings), settings.max_trial_failures
        models = ModelCaller(
            settings, self._budgets, Readiness(gateway), EndpointLimits(redis, _SLOT_SECONDS), scheduler
        )
        self._close = lambda: scheduler.once(models.close())
        executor = TrialExecutor(gateway, Archive(database), models, self._budgets, failures)
        judge = JudgeExecutor(History(database), Judgings(database), models, self._budgets, failures)

        def play(lease: Lease) -> None:
            (judge.rate if lease.trial.subject else executor.play)(lease)

        runner = TrialRunner(self.queue, self._leases, self._evaluations, self._budgets, play, failures)
        self.broker = Broker(settings, runner.work)
        scheduler.every(0.2, "sweeper", lambda: asyncio.to_thread(self._sweep))
        interval = min(1, settings.lease_seconds / 4)
        scheduler.every(interval, "lease renewer", lambda: asyncio.to_thread(self._leases.renew))
        scheduler.every(interval, "slot renewer", models.renew_slots)

    def stop(self, seconds: float) -> None:
        """Wait up to `seconds`, or until a stop signal, for requests in flight. Then release every trial."""
        with _stop_signals() as received:
            self._leases.stop()
            began, has_warned = time.monotonic(), False
            while not received and any(
                time.monotonic() < (lease.stopped_at or began) + seconds for lease in self._leases.held()
            ):
                time.sleep(_POLL_SECONDS)
                if not has_warned and time.monotonic() - began > 4 * _POLL_SECONDS and self._leases.held():
                    logger.warning("Waiting up to %g s for requests in flight. Ctrl-C again drops them.", seconds)
                    has_warned = True
            with suppress(Unavailable):  # the leases then expire
                self._budgets.save()
                for lease in self._leases.held():
                    self.queue.release(lease.trial)
            self._close()

    def _sweep(self) -> None:
        """Save spending, requeue expired trials, complete finished evaluations, and queue Celery messages."""
        is_idle, held = self.queue.is_idle(), [lease.trial for lease in self._leases.held()]
        self._budgets.save()
        self._budgets.keep_only({lease.trial.evaluation for lease in self._leases.held()})
        if is_idle:
            return
        self.queue.requeue_expired(held)
        self._evaluations.complete_finished()
        if waiting := self.queue.waiting(self._leases.capacity()):
            self.broker.top_up(waiting)
        self._leases.make_room()


def run(settings: Settings, database: Database) -> None:
    """Work until SIGTERM or Ctrl-C."""
    with _stop_signals() as received, run_maintenance(settings, database) as (scheduler, redis):
        worker = _Worker(settings, database, SHARED, scheduler, redis)
        consumer = worker.broker.consume()
        while not received and consumer.is_alive():
            time.sleep(_POLL_SECONDS)
        worker.stop(_STOP_SECONDS)
        if not received:
            raise Unavailable("broker_failed", "The worker can no longer read from its broker. Its log has the cause.")


@contextmanager
def in_background(
    settings: Settings, database: Database, owner: str, scheduler: Scheduler, redis: Connection
) -> Iterator[None]:
    """Run `owner`'s evaluations on threads of this process."""
    worker = _Worker(settings, database, owner, scheduler, redis)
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


def create_status_app() -> Starlette:
    """The routes for probes and Prometheus. They take no key, so they belong on a private network."""

    async def health(request: Request) -> Response:
        return JSONResponse({"status": "healthy"})

    async def metrics(request: Request) -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return Starlette(routes=[Route("/health", health), Route("/metrics", metrics)])
