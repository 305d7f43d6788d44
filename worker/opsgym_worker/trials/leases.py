"""The leases that this process holds."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from opsgym_storage.sql.trials import Capacity, Trial, TrialQueue

_HUNG_SECONDS = 2  # a trial that was told to stop this long ago, and has not, is waiting on a slow request


class Interrupted(Exception):
    """The lease was lost, the evaluation stopped, another one needs the slot, or this worker is stopping."""


class Lease:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.renewed_at = time.monotonic()
        self.stopped_at: float | None = None
        self._stopped = threading.Event()

    def stop(self) -> None:
        """Have the trial stop before its next request. A request in flight is finished and stored first."""
        self.stopped_at = self.stopped_at or time.monotonic()
        self._stopped.set()

    def wait(self, seconds: float = 0) -> None:
        """Sleep, unless or until the trial must stop."""
        if self._stopped.wait(seconds):
            raise Interrupted


class Leases:
    def __init__(self, queue: TrialQueue, concurrency: int) -> None:
        self._queue = queue
        self._concurrency = concurrency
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
                    self._spare = list(map(Lease, self._queue.lease(len(self._wanted), self.capacity())))
                    self._held.update(self._spare)
                    if self._stopping:
                        self.stop()
                return self._spare.pop(0) if self._spare else None
            finally:
                self._wanted.pop()

    def held(self) -> set[Lease]:
        return self._held.copy()

    def capacity(self) -> Capacity:
        """A stopped trial whose request hangs gives up its slot. Each project may have `concurrency` such trials."""
        held, long_ago = self.held(), time.monotonic() - _HUNG_SECONDS
        counts = Counter(lease.trial.project for lease in held)
        hung = Counter(lease.trial.project for lease in held if lease.stopped_at and lease.stopped_at < long_ago)
        slots = {project: count - min(hung[project], self._concurrency) for project, count in counts.items()}
        return Capacity(self._concurrency, slots)

    def renew(self) -> None:
        if held := self.held():
            now, renewed = time.monotonic(), self._queue.renew([lease.trial for lease in held])
            for lease in held:
                lease.renewed_at = now
                if (lease.trial.episode_id, lease.trial.lease) not in renewed:
                    lease.stop()

    def make_room(self) -> None:
        """In each project, stop one trial of an evaluation that has at least two more than one that is waiting."""
        held, slots = self.held(), self.capacity().held
        for project, fewest in self._queue.starved().items() if held else ():
            playing = [lease for lease in held if lease.trial.project == project and not lease.stopped_at]
            if playing and len(playing) == slots.get(project):  # otherwise a slot is about to be free
                [(largest, count)] = Counter(lease.trial.evaluation for lease in playing).most_common(1)
                if count > fewest + 1:
                    next(lease for lease in playing if lease.trial.evaluation == largest).stop()

    def stop(self) -> None:
        """Take no more trials, and have each stop before its next request."""
        self._stopping = True
        for lease in self.held():
            lease.stop()
