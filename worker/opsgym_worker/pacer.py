"""Makes this process's requests to one model wait for their turn."""

import math
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from opsgym.agents.faults import EndpointDown
from opsgym.errors import Unavailable
from opsgym.settings import ModelEndpoint
from opsgym_storage.throttle import Outcome, Throttle
from opsgym_worker.chores import Chores

_POLL_SECONDS = 0.05  # for a slot that another worker frees
_PATIENCE_SECONDS = 0.25  # between two looks at whether the trial should stop waiting


class Pacer:
    def __init__(self, model: str, config: ModelEndpoint, throttle: Throttle, chores: Chores) -> None:
        self._model = model
        self._config = config
        self._throttle = throttle
        self._chores = chores
        self._held: set[str] = set()
        self._is_slowed = False
        self._front = threading.Lock()  # one thread waits on Redis, and the rest behind it
        self._freed = threading.Event()

    @contextmanager
    def slot(self, check: Callable[[], None]) -> Iterator[None]:
        """`check` raises if the request is no longer wanted."""
        request, retry_after = uuid.uuid4().hex, 0.0
        outcome: Outcome = "failed"
        check()
        # An endpoint with no limits costs no trip to Redis until some worker meets a 429.
        is_paced = bool(self._is_slowed or self._config.max_concurrency or self._config.requests_per_minute)
        if is_paced and (self._front.locked() or self._ask(request)):
            self._wait(request, check)
        self._held.add(request)
        try:
            yield
            outcome = "answered"
        except EndpointDown as fault:
            if fault.throttled:
                outcome, retry_after = "throttled", fault.retry_after
                is_paced = self._is_slowed = True
            raise
        finally:
            in_flight = len(self._held)
            self._held.remove(request)
            if is_paced:
                with suppress(Unavailable):  # the slot then lapses, and a turn that was paid for is not lost
                    self._chores.once(self._throttle.settle(self._model, request, outcome, retry_after, in_flight))
                self._freed.set()

    async def renew(self) -> None:
        """Keep this process's slots, and learn of other workers' 429s."""
        if held := self._held.copy():
            await self._throttle.renew([(self._model, request) for request in held])
        self._is_slowed = await self._throttle.slowdown(self._model) is not None

    def _wait(self, request: str, check: Callable[[], None]) -> None:
        while not self._front.acquire(timeout=_PATIENCE_SECONDS):
            check()
        try:
            while True:
                check()
                self._freed.clear()
                if not (wait := self._ask(request)):
                    return
                self._freed.wait(_POLL_SECONDS if wait == math.inf else min(wait, _PATIENCE_SECONDS))
        finally:
            self._front.release()

    def _ask(self, request: str) -> float:
        return self._chores.once(self._throttle.admit(self._model, self._config, request))
