"""Queues the requests for one model, and lets each go when the limits allow it and it is its turn."""

import asyncio
import logging
import math
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from opsgym.errors import Unavailable
from opsgym.providers.errors import ProviderUnavailable
from opsgym.settings import ModelEndpoint
from opsgym_storage.redis.rate_limits import Admission, EndpointLimits, Use
from opsgym_worker.models.concurrency import Attempt, ConcurrencyLimit
from opsgym_worker.trials.leases import Lease

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.05  # for a slot that another worker frees
_ASK_SECONDS = 0.25  # a project keeps its place in Redis's queue by asking this often
_RETRY_SECONDS = 1
_HUNG_SECONDS = 2  # a request has hung after this long, or after twice the time of the slowest recent answer
_FIRST_ANSWER_SECONDS = 5  # assumed to be that time until the first answer
_RECENT_ANSWERS = 50
_SPARE_SHARE, _MOST_SPARE = 0.25, 100  # places beyond the limit, since a trial also spends time at the gateway
_FIRST_PLACES = 8  # so that trials are ready when a small limit rises
_FORGET_SECONDS = 60  # after this long with no request, the limit is found anew


class Displaced(Exception):
    """A hung request was dropped to free its slot for another project. It may be sent again."""


@dataclass(eq=False)
class _Request:
    project: str
    evaluation: str
    admitted: asyncio.Future[None]
    deadline: asyncio.Timeout  # it has no time set unless the request is displaced
    attempt: Attempt | None = None
    is_hung: bool = False


class ModelLimiter:
    """A hung request must hold up no other project, so it counts only against its own evaluation's limit.

    It still counts against `max_concurrency`. If it is over its project's share and another waits, it is dropped.
    """

    def __init__(
        self,
        model: str,
        config: ModelEndpoint,
        shared: EndpointLimits,
        *,
        stated: int | None,
        is_ready: Callable[[], Awaitable[bool]],
        on_increase: Callable[[], None],
    ) -> None:
        """No request goes unless `is_ready`. `on_increase` is called when the limit rises."""
        self._model = model
        self._config = config
        self._shared = shared
        self._stated = stated
        self._is_ready = is_ready
        self._on_increase = on_increase
        self._time = asyncio.get_running_loop().time
        self._limit = ConcurrencyLimit(config.timeout_seconds, stated)
        self._waiting: dict[str, dict[str, deque[_Request]]] = {}  # by project and evaluation, in order of their turns
        self._in_flight: dict[_Request, None] = {}  # oldest first
        self._by_project, self._by_evaluation = Counter[str](), Counter[str]()
        self._hung_by_evaluation = Counter[str]()
        self._latencies: deque[float] = deque(maxlen=_RECENT_ANSWERS)
        self._used_at = self._paused_until = self._time()
        self._has_shared_limits = bool(config.max_concurrency or config.requests_per_minute)
        self._unreported: set[str] = set()  # the projects whose counts in Redis need an update
        self._has_unreported_429 = False
        self._changed = asyncio.Event()
        self._dispatcher = asyncio.create_task(self._dispatch())

    @property
    def limit(self) -> int:
        return self._limit.value

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def places(self) -> int:
        """How many trials keep the endpoint busy."""
        return max(self.limit + min(int(_SPARE_SHARE * self.limit), _MOST_SPARE), 1 if self._stated else _FIRST_PLACES)

    @asynccontextmanager
    async def slot(self, lease: Lease) -> AsyncIterator[None]:
        """Wait for the turn of one request, which the block sends."""
        admitted = asyncio.get_running_loop().create_future()
        request = _Request(lease.trial.project, lease.trial.evaluation, admitted, asyncio.timeout(None))
        self._waiting.setdefault(request.project, {}).setdefault(request.evaluation, deque()).append(request)
        self._changed.set()
        try:
            async with request.deadline:
                await lease.wait_for(admitted)
                yield
        except TimeoutError:
            if request.deadline.expired():
                raise Displaced from None
            raise
        except ProviderUnavailable as fault:
            self._failed(request, fault)
            raise
        else:
            self._answered(request)
        finally:
            self._leave(request)

    async def renew(self) -> None:
        """Find the hung requests, keep this worker's slots in Redis, and learn of other workers' 429s."""
        now = self._time()
        if not (self._in_flight or self._waiting):
            if now - self._used_at > _FORGET_SECONDS:
                self._limit = ConcurrencyLimit(self._config.timeout_seconds, self._stated)
            return
        long_ago = now - max(_HUNG_SECONDS, 2 * max(self._latencies, default=_FIRST_ANSWER_SECONDS))
        for request in self._in_flight:
            if request.attempt and request.attempt.sent_at < long_ago and not request.is_hung:
                request.is_hung = True
                self._hung_by_evaluation[request.evaluation] += 1
                if self._latencies:
                    self._limit.forget(request.attempt)
        self._unreported.update(self._by_project)
        self._changed.set()
        if slowdown := await self._shared.slowdown(self._model):
            self._paused_until = max(self._paused_until, now + slowdown.wait_seconds)
            await self._shared.report_concurrency(self._model, self.limit)

    async def close(self) -> None:
        self._dispatcher.cancel()
        with suppress(Unavailable):  # the slots then expire
            await self._report()

    def _answered(self, request: _Request) -> None:
        assert request.attempt
        before, now = self.limit, self._time()
        self._latencies.append(now - request.attempt.sent_at)
        self._limit.answered(request.attempt, now)
        if self.limit > before:
            self._on_increase()

    def _failed(self, request: _Request, fault: ProviderUnavailable) -> None:
        assert request.attempt
        # Some servers answer 503 or drop the connection when they are full.
        if fault.throttled or fault.timed_out or not self._stated:
            self._limit.refused(request.attempt, self._load())
        if fault.throttled:
            self._has_unreported_429 = True
            # While a step up is being tested, the endpoint may have refused only the added requests. If it wants no
            # request at all, the limit soon falls back, and the next 429 pauses them all.
            if not self._limit.is_testing_step_up:
                self._paused_until = max(self._paused_until, self._time() + fault.retry_after)

    def _leave(self, request: _Request) -> None:
        request.admitted.cancel()  # if it is still in the queue, the dispatcher drops it
        if request.attempt:
            if request.attempt.seconds is None:
                self._limit.forget(request.attempt)
            del self._in_flight[request]
            _count_down(self._by_project, request.project)
            _count_down(self._by_evaluation, request.evaluation)
            if request.is_hung:
                _count_down(self._hung_by_evaluation, request.evaluation)
            self._unreported.add(request.project)
        self._used_at = self._time()
        self._changed.set()

    def _load(self) -> int:
        return len(self._in_flight) - self._hung_by_evaluation.total()

    async def _dispatch(self) -> None:
        while True:
            self._changed.clear()
            try:
                wait = await self._admit_waiting()
                await self._report()
            except Exception as fault:  # without Redis, a stated limit cannot be held across workers
                if not isinstance(fault, Unavailable):
                    logger.exception("Requests to the model %r cannot be admitted", self._model)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(None if wait == math.inf else wait):
                    await self._changed.wait()

    async def _admit_waiting(self) -> float:
        """Gives each project one turn, and returns the seconds after which more may be admitted."""
        self._drop_finished()
        if (pause := self._paused_until - self._time()) > 0:
            return pause
        if self._waiting and not await self._is_ready():
            return _POLL_SECONDS
        wait, projects = math.inf, sorted(self._waiting, key=self._by_project.__getitem__)
        for index, project in enumerate(projects):
            share = math.ceil((self.limit - self._load()) / (len(projects) - index))
            if not (chosen := self._next_of(project, share)):
                continue
            if self._has_shared_limits:
                self._unreported.discard(project)
                granted, seconds, _ = await self._ask_shared(project, len(chosen))
                if granted < len(chosen):
                    wait = min(wait, _POLL_SECONDS if seconds == math.inf else min(seconds, _ASK_SECONDS))
                chosen = chosen[:granted]
            if chosen and self._paused_until <= self._time():
                self._admit(project, chosen)
                self._changed.set()  # a project may have left part of its share to those before it
        return wait

    def _drop_finished(self) -> None:
        """Remove from the head of each queue the requests that were admitted or given up."""
        for project, queues in list(self._waiting.items()):
            for evaluation, queue in list(queues.items()):
                while queue and queue[0].admitted.done():
                    queue.popleft()
                if not queue:
                    del queues[evaluation]
            if not queues:
                del self._waiting[project]

    def _next_of(self, project: str, most: int) -> list[_Request]:
        """The project's next requests, each from the evaluation that then has the fewest in flight."""
        queues = self._waiting[project]
        chosen: list[_Request] = []
        remaining = {evaluation: iter(queue) for evaluation, queue in queues.items()}
        counts = {evaluation: self._by_evaluation[evaluation] for evaluation in queues}
        while counts and len(chosen) < most:
            evaluation = min(counts, key=counts.__getitem__)
            # One more request goes beside those that hang, or one hung request could stop a whole evaluation.
            spare = bool(self._latencies) and not self._stated and evaluation in self._hung_by_evaluation
            is_full = counts[evaluation] >= self.limit + spare
            if is_full or (request := next(remaining[evaluation], None)) is None:
                del counts[evaluation]
            elif not request.admitted.done():
                chosen.append(request)
                counts[evaluation] += 1
        return chosen

    def _admit(self, project: str, requests: list[_Request]) -> None:
        queues = self._waiting[project] = self._waiting.pop(project)  # this moves it behind the other projects
        for request in requests:
            if request.admitted.done():  # its trial was stopped while Redis answered
                self._unreported.add(project)
                continue
            queues[request.evaluation] = queues.pop(request.evaluation)
            self._in_flight[request] = None
            self._by_project[project] += 1
            self._by_evaluation[request.evaluation] += 1
            request.attempt = Attempt(self._time(), self._load())
            self._limit.sent(request.attempt)
            request.admitted.set_result(None)

    async def _report(self) -> None:
        """Tell the other workers of a 429, and of the slots that are held or free now."""
        if self._has_unreported_429:
            self._has_unreported_429 = False
            await self._shared.report_429(self._model, max(0, self._paused_until - self._time()), self.limit)
        projects, self._unreported = self._unreported, set()
        for project in projects if self._has_shared_limits else ():
            await self._ask_shared(project, 0)

    async def _ask_shared(self, project: str, wanted: int) -> Admission:
        admission = await self._shared.admit(self._model, self._config, Use(project, self._by_project[project], wanted))
        if admission.surplus:
            self._displace(project, admission.surplus)
        return admission

    def _displace(self, project: str, most: int) -> None:
        """Drop the project's newest hung requests, on which the endpoint has worked least."""
        hung = [each for each in reversed(self._in_flight) if each.project == project and each.is_hung]
        for request in hung[:most]:
            if request.deadline.when() is None:
                request.deadline.reschedule(self._time())


def _count_down(counts: Counter[str], key: str) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]
