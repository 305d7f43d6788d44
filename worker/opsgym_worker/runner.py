"""Takes trials from SQL one after another, and decides what becomes of one that does not finish."""

import logging

from opsgym.agents.faults import SetupFault
from opsgym.errors import Conflict, Forbidden, Unavailable
from opsgym.settings import Settings
from opsgym_services.request_id import REQUEST_ID
from opsgym_storage.database import Database
from opsgym_storage.evaluations import Evaluations
from opsgym_storage.trials import TrialQueue
from opsgym_worker.gateway import Gateway
from opsgym_worker.leases import Interrupted, Lease, Leases
from opsgym_worker.meter import CapReached
from opsgym_worker.metrics import TRIALS
from opsgym_worker.models import Models
from opsgym_worker.player import Player

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1


class Runner:
    def __init__(self, settings: Settings, database: Database, owner: str, models: Models) -> None:
        self.queue = TrialQueue(database, owner, settings.lease_seconds)
        self.leases = Leases(self.queue)
        self._evaluations = Evaluations(database, owner)
        self._max_failures = settings.max_trial_failures
        self._player = Player(Gateway(settings), models, self._max_failures)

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
            self._player.play(lease)
        except Interrupted:
            self.queue.release(trial)
        except CapReached as cap:
            self._evaluations.cancel(trial.evaluation, str(cap))
            self.queue.release(trial)
        except Unavailable as outage:  # nobody's fault, so it is not counted against the trial
            logger.warning("Trial %s is put off: %s", trial.episode_id, outage)
            lease.lost.wait(_RETRY_SECONDS)  # or this thread would race through every waiting trial
            self.queue.release(trial)
        except Exception as fault:
            code = fault.code if isinstance(fault, Conflict) else None
            if code == "stale_lease":
                return
            # Past the bound, the attempt that failed was the one to record the trial as errored.
            if (
                isinstance(fault, SetupFault | Forbidden)
                or code == "version_mismatch"
                or trial.failures >= self._max_failures
            ):
                self._evaluations.fail(trial.evaluation, str(fault))
                self.queue.release(trial)
            else:
                logger.exception("Trial %s failed and will be tried again", trial.episode_id)
                self.queue.release(trial, delay=_RETRY_SECONDS, failed=True)
