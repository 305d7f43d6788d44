"""Makes this process's requests to one model wait for their turn."""

import math
import threading
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from opsgym.errors import Unavailable
from opsgym.providers.errors import ProviderUnavailable
from opsgym.settings import ModelEndpoint
from opsgym_storage.redis.rate_limits import EndpointLimits, Outcome, Slot
from opsgym_worker.chores import Chores

_POLL_SECONDS = 0.05  # for a slot that another worker frees
_PATIENCE_SECONDS = 0.25  # between two looks at whether the trial should stop waiting
_HUNG_SECONDS = 2  # a request has hung after this long, or after twice the time of the slowest recent answer
_FIRST_ANSWER_SECONDS = 5  # stands for that time until there has been an answer
_RECENT_ANSWERS = 50


class Pacer:
    def __init__(self, model: str, config: ModelEndpoint, throttle: EndpointLimits, chores: Chores) -> None:
        self._model = model
        self._config = config
        self._throttle = throttle
        self._chores = chores
        self._sent_at: dict[Slot, float] = {}
        self._latencies: deque[float] = deque(maxlen=_RECENT_ANSWERS)
        self._is_slowed = False
        # For each project, one thread waits on Redis, and the rest behind it.
        self._fronts: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._freed = threading.Event()

    @contextmanager
    def slot(self, project: str, check: Callable[[], None]) -> Iterator[None]:
        """`check` raises if the request is no longer wanted."""
        slot, retry_after = Slot(self._model, project, uuid.uuid4().hex), 0.0
        outcome: Outcome = "failed"
        check()
        # An endpoint with no limits costs no trip to Redis until some worker meets a 429.
        is_paced = bool(self._is_slowed or self._config.max_concurrency or self._config.requests_per_minute)
        if is_paced and (self._fronts[project].locked() or self._ask(slot)):
            self._wait(slot, check)
        self._sent_at[slot] = time.monotonic()
        try:
            yield
            outcome = "answered"
            self._latencies.append(time.monotonic() - self._sent_at[slot])
        except ProviderUnavailable as fault:
            if fault.throttled:
                outcome, retry_after = "throttled", fault.retry_after
                is_paced = self._is_slowed = True
            raise
        finally:
            in_flight = len(self._sent_at)
            del self._sent_at[slot]
            if is_paced:
                with suppress(Unavailable):  # the slot then lapses, and a turn that was paid for is not lost
                    self._chores.once(self._throttle.settle(slot, outcome, retry_after, in_flight))
                self._freed.set()

    async def renew(self) -> None:
        """Keep this process's slots, and learn of other workers' 429s."""
        if held := self._sent_at.copy():
            slowest = max(self._latencies.copy(), default=_FIRST_ANSWER_SECONDS)
            long_ago = time.monotonic() - max(_HUNG_SECONDS, 2 * slowest)
            await self._throttle.renew(held, hung={slot for slot, sent_at in held.items() if sent_at < long_ago})
        self._is_slowed = await self._throttle.slowdown(self._model) is not None

    def _wait(self, slot: Slot, check: Callable[[], None]) -> None:
        front = self._fronts[slot.project]
        while not front.acquire(timeout=_PATIENCE_SECONDS):
            check()
        try:
            while True:
                check()
                self._freed.clear()
                if not (wait := self._ask(slot)):
                    return
                self._freed.wait(_POLL_SECONDS if wait == math.inf else min(wait, _PATIENCE_SECONDS))
        finally:
            front.release()

    def _ask(self, slot: Slot) -> float:
        return self._chores.once(self._throttle.admit(slot, self._config))
