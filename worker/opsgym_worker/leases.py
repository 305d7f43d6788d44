"""The leases that this process holds."""

import threading
from collections import Counter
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

    def evaluations(self) -> list[str]:
        """That of each trial in hand."""
        return [lease.trial.evaluation for lease in self._held.copy()]

    def make_room(self, capacity: int) -> None:
        """If every thread is taken and an evaluation gets none, have a trial of the greediest one step aside."""
        held = self._held.copy()
        if len(held) < capacity or any(lease.lost.is_set() for lease in held):
            return
        [(greediest, count)] = Counter(lease.trial.evaluation for lease in held).most_common(1)
        if count > 1 and self._queue.is_any_starved():
            next(lease for lease in held if lease.trial.evaluation == greediest).lost.set()

    def stop(self) -> None:
        """Take no more trials, and have each stop before its next step."""
        self._stopping = True
        for lease in self._held.copy():
            lease.lost.set()

    def hand_back(self) -> None:
        """Release the trials that are still waiting on a model, for a process that will not wait for them."""
        for lease in self._held.copy():
            self._queue.release(lease.trial)
