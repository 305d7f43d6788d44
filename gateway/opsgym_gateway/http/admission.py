"""What an admitted request holds: a slot, and its project's place on the event loop."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from starlette.requests import HTTPConnection

from opsgym.errors import Busy
from opsgym_gateway.lockstep import Lockstep

ADMISSION = "opsgym.admission"  # its key in the ASGI scope


class RequestSlots:
    """Counts each project's active requests. Past the limit, only a project below an equal share gets a slot."""

    def __init__(self) -> None:
        self._taken = Counter[str]()
        self._total = 0

    def acquire(self, project: str, limit: int) -> bool:
        held = self._taken[project]
        if self._total >= limit and held * (len(self._taken) + (not held)) >= limit:
            return False
        self._taken[project] = held + 1
        self._total += 1
        return True

    def release(self, project: str, count: int = 1) -> None:
        self._total -= count
        self._taken[project] -= count
        if not self._taken[project]:
            del self._taken[project]


@dataclass(slots=True)
class Admission:
    """The limits that admitted a request. A batch holds its items to the same."""

    project: str
    slots: RequestSlots
    limit: int
    lockstep: Lockstep
    overloaded: Busy

    @contextmanager
    def more_slots(self, wanted: int) -> Iterator[int]:
        """Hold up to `wanted` further slots, and give their number."""
        held = 0
        while held < wanted and self.slots.acquire(self.project, self.limit):
            held += 1
        try:
            yield held
        finally:
            self.slots.release(self.project, held)


def admission_of(connection: HTTPConnection) -> Admission:
    admission: Admission = connection.scope[ADMISSION]
    return admission
