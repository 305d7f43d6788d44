"""Leases trials while there is room, runs each as a task, and hands back the ones that stop or fail."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sized
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import NamedTuple, Protocol

from opsgym.errors import Conflict, Forbidden, OpsgymError, Unavailable
from opsgym.providers.errors import ConfigurationError
from opsgym_services import tracing
from opsgym_services.request_id import REQUEST_ID
from opsgym_storage.batching import Batcher
from opsgym_storage.sql.claims import ClaimId
from opsgym_storage.sql.spending import CapReached
from opsgym_storage.sql.trials import Trial
from opsgym_worker.metrics import TRIALS
from opsgym_worker.trials.budgets import BudgetTracker
from opsgym_worker.trials.leases import Interrupted, Lease, Leases, Queue

logger = logging.getLogger(__name__)

LOCAL_STOP_SECONDS = 15  # how long a command waits for requests in flight when it is stopped

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 1
_PAUSE_PER_TRIAL, _LONGEST_PAUSE = 0.001, 0.1


class Stopper(Protocol):
    """Stops a whole evaluation."""

    def fail(self, evaluation_id: str, error: OpsgymError) -> None: ...
    def cancel(self, evaluation_id: str, reason: OpsgymError | None = None) -> None: ...


class _Release(NamedTuple):
    trial: Trial
    failed: bool = False
    stops_with: OpsgymError | None = None  # the reason for which the whole evaluation stops


class TrialRunner:
    def __init__(
        self,
        queue: Queue,
        leases: Leases,
        evaluations: Stopper,
        budgets: BudgetTracker,
        play: Callable[[Lease], Awaitable[None]],
        max_failures: int,
    ) -> None:
        self._queue = queue
        self._leases = leases
        self._evaluations = evaluations
        self._budgets = budgets
        self._play = play
        self._max_failures = max_failures
        self._releases = Batcher(self._send_releases)
        self._tasks: set[asyncio.Task[None]] = set()
        self._leaser: asyncio.Task[None] | None = None
        self._is_woken = False

    @property
    def is_leasing(self) -> bool:
        return self._leaser is not None and not self._leaser.done()

    def wake(self) -> None:
        """Lease trials until none is waiting or there is no room."""
        self._is_woken = True
        if not self.is_leasing:
            self._leaser = asyncio.create_task(self._lease())

    async def drain(self, seconds: float, signals: Sized = ()) -> None:
        """Take no more trials, and wait up to `seconds`, or until `signals` has one, for requests in flight."""
        self._leases.stop()
        began, has_warned = time.monotonic(), False
        while not signals and any(
            time.monotonic() < (lease.stopped_at or began) + seconds for lease in self._leases.held()
        ):
            await asyncio.sleep(_POLL_SECONDS)
            if not has_warned and time.monotonic() - began > 4 * _POLL_SECONDS and self._leases.held():
                logger.warning("Waiting up to %g s for requests in flight. Ctrl-C again drops them.", seconds)
                has_warned = True

    async def abandon(self) -> None:
        """Drop the requests in flight, and hand back every trial. Call it after `drain`."""
        if self._leaser:
            await self._leaser
        held = [_Release(lease.trial) for lease in self._leases.held()]
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        with suppress(Unavailable):  # the leases then expire
            await self._send_releases(held)

    async def _lease(self) -> None:
        while self._is_woken:
            self._is_woken = False
            try:
                taken = await self._leases.take()
            except Unavailable as outage:
                logger.warning("%s Trials will resume when it is back.", outage)
                return
            for lease in taken:
                self._tasks.add(task := asyncio.create_task(self._run(lease)))
                task.add_done_callback(self._tasks.discard)
                self._is_woken = True
            # Leasing costs a transaction, so a busy worker lets more places become free first.
            await asyncio.sleep(min(_LONGEST_PAUSE, (len(self._tasks) - len(taken)) * _PAUSE_PER_TRIAL))

    async def _run(self, lease: Lease) -> None:
        REQUEST_ID.set(lease.trial.episode_id)
        try:
            with TRIALS.track_inprogress():
                if release := await self._attempt(lease):
                    await self._release(release)
        finally:
            self._leases.drop(lease)
        self.wake()

    async def _attempt(self, lease: Lease) -> _Release | None:
        """None if the trial is finished, or belongs to another worker now."""
        trial = lease.trial
        try:
            with _span(trial):
                await self._play(lease)
        except Interrupted:
            return _Release(trial)
        except CapReached as cap:
            return _Release(trial, stops_with=cap)
        except Unavailable as outage:  # an outage does not count as a failure of the trial
            logger.warning("Trial %s is postponed: %s", trial.episode_id, outage)
            with suppress(Interrupted):
                await lease.wait(_RETRY_SECONDS)  # or the worker would race through every waiting trial
            return _Release(trial)
        except Exception as fault:
            code = fault.code if isinstance(fault, Conflict) else None
            if code == "stale_lease":
                return None
            # At the limit, the attempt that failed was the one that should have recorded the trial as errored.
            if (
                isinstance(fault, ConfigurationError | Forbidden)
                or code == "version_mismatch"
                or trial.failures >= self._max_failures
            ):
                error = fault if isinstance(fault, OpsgymError) else OpsgymError("worker_failed", str(fault))
                return _Release(trial, stops_with=error)
            logger.exception("Trial %s failed and will be tried again", trial.episode_id)
            return _Release(trial, failed=True)
        return None

    async def _release(self, release: _Release) -> None:
        """Retries until the database is back, since only this process may have the trial's last replies."""
        if release.stops_with:
            self._leases.stop_evaluation(release.trial.evaluation)
        while True:
            with suppress(Unavailable):
                return await self._releases.submit(release)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _send_releases(self, releases: list[_Release]) -> list[None]:
        await self._budgets.save()
        await asyncio.to_thread(self._write_releases, releases)
        return [None] * len(releases)

    def _write_releases(self, releases: list[_Release]) -> None:
        reasons = {each.trial.evaluation: each.stops_with for each in reversed(releases) if each.stops_with}
        for evaluation, reason in reasons.items():
            (self._evaluations.cancel if isinstance(reason, CapReached) else self._evaluations.fail)(evaluation, reason)
        self._queue.release(*(each.trial for each in releases if not each.failed))
        self._queue.release(*(each.trial for each in releases if each.failed), delay=_RETRY_SECONDS, failed=True)


def _span(trial: Trial) -> AbstractContextManager[object]:
    if tracing.tracer is None:
        return nullcontext()
    facts = {"evaluation": trial.evaluation, "env": trial.part.env, "task": trial.part.task}
    claim = ClaimId.parse(trial.episode_id)  # an external trial has its claim's id, which each attempt changes
    return tracing.tracer.trial(claim.episode if claim else trial.episode_id, trial.request.label, facts)
