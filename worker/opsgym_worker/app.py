"""Assembles a worker, for its own process or for local mode."""

import asyncio
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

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
from opsgym_storage.sql.trials import Demand, Trial, TrialQueue
from opsgym_worker.broker import Broker
from opsgym_worker.maintenance.scheduler import Scheduler, run_maintenance
from opsgym_worker.models.caller import ModelCaller
from opsgym_worker.trials.agent_loop import AgentLoop
from opsgym_worker.trials.budgets import BudgetTracker
from opsgym_worker.trials.executor import TrialExecutor
from opsgym_worker.trials.gateway_client import GatewayClient, Readiness
from opsgym_worker.trials.judge import JudgeExecutor
from opsgym_worker.trials.leases import Lease, Leases, Places
from opsgym_worker.trials.runner import LOCAL_STOP_SECONDS, TrialRunner

# How long a stop waits for model requests in flight. The deployment files give a worker 150 s before they kill it.
_STOP_SECONDS = 120
_POLL_SECONDS = 0.05


class _Worker:
    """It is made and used on the scheduler's loop."""

    def __init__(
        self, settings: Settings, database: Database, owner: str, scheduler: Scheduler, redis: Connection
    ) -> None:
        queue, failures = TrialQueue(database, owner, settings.lease_seconds), settings.max_trial_failures
        self._queue = queue
        self._evaluations = Evaluations(database, owner)
        self._budgets = budgets = BudgetTracker(queue)
        self._gateway = GatewayClient(settings)
        places = Places(settings.worker_concurrency, lambda name: self._models.places(name))
        self._leases: Leases = Leases(queue, places)
        self._runner = TrialRunner(queue, self._leases, self._evaluations, budgets, self._play, failures)
        readiness = Readiness(self._gateway.require_ready, self._leases.are_confirmed)
        self._models = ModelCaller(settings, budgets, readiness, EndpointLimits(redis), self._runner.wake)
        agents = AgentLoop(self._gateway, self._models, budgets, failures)
        self._executor = TrialExecutor(self._gateway, Archive(database), agents)
        self._judge = JudgeExecutor(History(database), Judgings(database), self._models, budgets, failures)
        self.broker = Broker(settings, lambda: scheduler.loop.call_soon_threadsafe(self._runner.wake))
        scheduler.every(0.2, "sweeper", self._sweep)
        interval = min(1, settings.lease_seconds / 4)
        scheduler.every(interval, "lease renewer", self._leases.renew)
        scheduler.every(interval, "slot renewer", self._models.renew_slots)

    async def stop(self, seconds: float, signals: list[int]) -> None:
        """Wait up to `seconds`, or until `signals` has one, for requests in flight. Then release every trial."""
        await self._runner.drain(seconds, signals)
        await self._runner.abandon()
        await self._models.close()
        await self._gateway.close()

    async def _play(self, lease: Lease) -> None:
        await (self._judge.rate if lease.trial.subject else self._executor.play)(lease)

    async def _sweep(self) -> None:
        """Save spending, requeue expired trials, complete finished evaluations, and queue Celery messages."""
        held = [lease.trial for lease in self._leases.held()]
        await self._budgets.save()
        self._budgets.keep_only({lease.trial.evaluation for lease in self._leases.held()})
        if not (demands := await asyncio.to_thread(self._update_queue, held)):
            return
        room = self._leases.room()
        for demand in demands:
            if demand.is_starved and room(demand) <= 0:
                self._leases.make_room(demand)
        if not self._runner.is_leasing and (waiting := sum(max(0, min(each.waiting, room(each))) for each in demands)):
            await asyncio.to_thread(self.broker.top_up, waiting)

    def _update_queue(self, held: list[Trial]) -> list[Demand]:
        if self._queue.is_idle():
            return []
        self._queue.requeue_expired(held)
        self._evaluations.complete_finished()
        return self._queue.demand()


@contextmanager
def _working(
    settings: Settings, database: Database, owner: str, scheduler: Scheduler, redis: Connection, stop_seconds: float
) -> Iterator[threading.Thread]:
    """Runs a worker during the block, and gives the thread that reads its broker."""

    async def start() -> _Worker:
        return _Worker(settings, database, owner, scheduler, redis)

    worker = scheduler.once(start())
    try:
        yield worker.broker.consume()
    finally:
        with _stop_signals() as received:
            scheduler.once(worker.stop(stop_seconds, received))


def run(settings: Settings, database: Database) -> None:
    """Work until SIGTERM or Ctrl-C."""
    with (
        _stop_signals() as received,
        run_maintenance(settings, database) as (scheduler, redis),
        _working(settings, database, SHARED, scheduler, redis, _STOP_SECONDS) as consumer,
    ):
        while not received and consumer.is_alive():
            time.sleep(_POLL_SECONDS)
        if not received:
            raise Unavailable("broker_failed", "The worker can no longer read from its broker. Its log has the cause.")


@contextmanager
def in_background(
    settings: Settings, database: Database, owner: str, scheduler: Scheduler, redis: Connection
) -> Iterator[None]:
    """Run `owner`'s evaluations on the scheduler's loop."""
    TrialQueue(database, owner, settings.lease_seconds).requeue_orphans()
    with _working(settings, database, owner, scheduler, redis, LOCAL_STOP_SECONDS):
        yield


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
