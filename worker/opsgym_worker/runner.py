"""Takes trials from SQL one after another, and decides what becomes of one that does not finish."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from opsgym.errors import Conflict, Forbidden, Unavailable
from opsgym.providers.errors import ConfigurationError
from opsgym_services.request_id import REQUEST_ID
from opsgym_storage.sql.evaluations import Evaluations
from opsgym_storage.sql.trials import TrialQueue
from opsgym_worker.leases import Interrupted, Lease, Leases
from opsgym_worker.meter import CapReached, Meter
from opsgym_worker.metrics import TRIALS

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1


@dataclass(frozen=True)
class Runner:
    queue: TrialQueue
    leases: Leases
    evaluations: Evaluations
    meter: Meter
    play: Callable[[Lease], None]
    max_failures: int

    def work(self) -> None:
        """Run trials until none is waiting."""
        try:
            while True:
                with self.leases.next() as lease:
                    if lease is None:
                        return
                    REQUEST_ID.set(lease.trial.episode_id)
                    with TRIALS.track_inprogress():
                        self._attempt(lease)
        except Unavailable as outage:
            logger.warning("%s Trials will resume when it is back.", outage)
        finally:
            REQUEST_ID.set("")

    def _attempt(self, lease: Lease) -> None:
        trial = lease.trial
        try:
            self.play(lease)
        except Interrupted:
            self._release(lease)
        except CapReached as cap:
            self._release(lease, first=partial(self.evaluations.cancel, trial.evaluation, str(cap)))
        except Unavailable as outage:  # nobody's fault, so it is not counted against the trial
            logger.warning("Trial %s is put off: %s", trial.episode_id, outage)
            with suppress(Interrupted):
                lease.wait(_RETRY_SECONDS)  # or this thread would race through every waiting trial
            self._release(lease)
        except Exception as fault:
            code = fault.code if isinstance(fault, Conflict) else None
            if code == "stale_lease":
                return
            # Past the bound, the attempt that failed was the one to record the trial as errored.
            if (
                isinstance(fault, ConfigurationError | Forbidden)
                or code == "version_mismatch"
                or trial.failures >= self.max_failures
            ):
                self._release(lease, first=partial(self.evaluations.fail, trial.evaluation, str(fault)))
            else:
                logger.exception("Trial %s failed and will be tried again", trial.episode_id)
                self._release(lease, failed=True)

    def _release(self, lease: Lease, *, first: Callable[[], None] | None = None, failed: bool = False) -> None:
        """Waits out an outage of the database, since only this process may have the trial's last replies."""
        while True:
            with suppress(Unavailable):
                self.meter.save()
                if first:
                    first()
                self.queue.release(lease.trial, delay=_RETRY_SECONDS if failed else 0, failed=failed)
                return
            time.sleep(_RETRY_SECONDS)
