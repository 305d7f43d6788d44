"""The leases that this process holds."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from opsgym_storage.trials import Trial, TrialQueue


class Interrupted(Exception):
    """The lease is gone, the evaluation has stopped, or this worker is stopping."""


class Lease:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.lost = threading.Event()

    def wait(self, seconds: float = 0) -> None:
        """Sleep, unless or until the trial must stop."""
        if self.lost.wait(seconds):
            raise Interrupted


class Leases:
    def __init__(self, queue: TrialQueue) -> None:
        self._queue = queue
        self._held: set[Lease] = set()
        self._stopping = False

    @contextmanager
    def next(self) -> Iterator[Lease | None]:
        """Hold the next trial, if there is one."""
        trial = None if self._stopping else self._queue.lease_next()
        if trial is None:
            yield None
            return
        lease = Lease(trial)
        self._held.add(lease)
        if self._stopping:
            lease.lost.set()
        try:
            yield lease
        finally:
            self._held.remove(lease)

    def renew(self) -> None:
        if held := self._held.copy():
            standing = self._queue.renew([lease.trial for lease in held])
            for lease in held:
                if (lease.trial.episode_id, lease.trial.lease) not in standing:
                    lease.lost.set()

    def stop(self) -> None:
        """Take no more trials, and have each stop before its next step."""
        self._stopping = True
        for lease in self._held.copy():
            lease.lost.set()

    def hand_back(self) -> None:
        """Release the trials that are still waiting on a model, for a process that will not wait for them."""
        for lease in self._held.copy():
            self._queue.release(lease.trial)
