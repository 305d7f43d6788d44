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
        self._spare: list[Lease] = []  # one for each thread that waited while another was leasing
        self._wanted: list[None] = []
        self._leasing = threading.Lock()

    @contextmanager
    def next(self) -> Iterator[Lease | None]:
        """Hold the next trial, if there is one."""
        lease = self._take()
        try:
            yield lease
        finally:
            if lease:
                self._held.remove(lease)

    def _take(self) -> Lease | None:
        """Leasing locks the evaluation's row, so one thread does it for all that are waiting."""
        self._wanted.append(None)
        with self._leasing:
            try:
                if not (self._spare or self._stopping):
                    self._spare = [Lease(trial) for trial in self._queue.lease(len(self._wanted))]
                    self._held.update(self._spare)
                    if self._stopping:
                        self.stop()
                return self._spare.pop(0) if self._spare else None
            finally:
                self._wanted.pop()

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
