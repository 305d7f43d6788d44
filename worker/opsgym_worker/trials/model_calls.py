"""Sends a trial's requests to a model, within the endpoint's rate limits and the evaluation's caps."""

import asyncio
import logging
import math
import threading
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from opsgym.api.episodes import Usage
from opsgym.errors import Unavailable
from opsgym.providers.endpoint import Answer, Endpoint
from opsgym.providers.errors import ConfigurationError, OversizeReply, ProviderUnavailable
from opsgym.settings import ModelEndpoint, Settings
from opsgym.types import Json
from opsgym_storage.redis.rate_limits import EndpointLimits, RequestResult, Slot
from opsgym_storage.sql.trials import Trial
from opsgym_worker.maintenance.scheduler import Scheduler
from opsgym_worker.metrics import ModelMetrics
from opsgym_worker.trials.budgets import BudgetTracker, TrialAccount
from opsgym_worker.trials.gateway_client import Readiness
from opsgym_worker.trials.leases import Lease

_POLL_SECONDS = 0.05  # for a slot that another worker frees
_CHECK_SECONDS = 0.25  # between checks of whether the trial should stop waiting
_HUNG_SECONDS = 2  # a request has hung after this long, or after twice the time of the slowest recent answer
_FIRST_ANSWER_SECONDS = 5  # assumed to be that time until the first answer
_RECENT_ANSWERS = 50


class ModelRateLimiter:
    def __init__(self, model: str, config: ModelEndpoint, limits: EndpointLimits, scheduler: Scheduler) -> None:
        self._model = model
        self._config = config
        self._limits = limits
        self._scheduler = scheduler
        self._sent_at: dict[Slot, float] = {}
        self._latencies: deque[float] = deque(maxlen=_RECENT_ANSWERS)
        self._is_slowed = False
        # For each project, one thread waits on Redis, and the rest behind it.
        self._queue_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._freed = threading.Event()

    @contextmanager
    def slot(self, project: str, check: Callable[[], None]) -> Iterator[None]:
        """`check` raises if the request is no longer wanted."""
        slot, retry_after = Slot(self._model, project, uuid.uuid4().hex), 0.0
        outcome: RequestResult = "failed"
        check()
        # An endpoint with no limits costs no trip to Redis until some worker meets a 429.
        is_limited = bool(self._is_slowed or self._config.max_concurrency or self._config.requests_per_minute)
        if is_limited and (self._queue_locks[project].locked() or self._ask(slot)):
            self._wait(slot, check)
        self._sent_at[slot] = time.monotonic()
        try:
            yield
            outcome = "answered"
            self._latencies.append(time.monotonic() - self._sent_at[slot])
        except ProviderUnavailable as fault:
            if fault.throttled:
                outcome, retry_after = "throttled", fault.retry_after
                is_limited = self._is_slowed = True
            raise
        finally:
            in_flight = len(self._sent_at)
            del self._sent_at[slot]
            if is_limited:
                with suppress(Unavailable):  # the slot then expires, and the reply is not lost
                    self._scheduler.once(self._limits.settle(slot, outcome, retry_after, in_flight))
                self._freed.set()

    async def renew(self) -> None:
        """Keep this process's slots, and learn of other workers' 429s."""
        if held := self._sent_at.copy():
            slowest = max(self._latencies.copy(), default=_FIRST_ANSWER_SECONDS)
            long_ago = time.monotonic() - max(_HUNG_SECONDS, 2 * slowest)
            await self._limits.renew(held, hung={slot for slot, sent_at in held.items() if sent_at < long_ago})
        self._is_slowed = await self._limits.slowdown(self._model) is not None

    def _wait(self, slot: Slot, check: Callable[[], None]) -> None:
        queue_lock = self._queue_locks[slot.project]
        while not queue_lock.acquire(timeout=_CHECK_SECONDS):
            check()
        try:
            while True:
                check()
                self._freed.clear()
                if not (wait := self._ask(slot)):
                    return
                self._freed.wait(_POLL_SECONDS if wait == math.inf else min(wait, _CHECK_SECONDS))
        finally:
            queue_lock.release()

    def _ask(self, slot: Slot) -> float:
        return self._scheduler.once(self._limits.admit(slot, self._config))


logger = logging.getLogger(__name__)

_QUIET_SECONDS = 60


class ModelCaller:
    def __init__(
        self,
        settings: Settings,
        budgets: BudgetTracker,
        readiness: Readiness,
        limits: EndpointLimits,
        scheduler: Scheduler,
    ) -> None:
        self._budgets = budgets
        self._scheduler = scheduler
        self._readiness = readiness
        self._endpoints = {name: Endpoint(config) for name, config in settings.models.items()}
        self._limiters = {
            name: ModelRateLimiter(name, config, limits, scheduler) for name, config in settings.models.items()
        }
        self._metrics = {name: ModelMetrics(name) for name in settings.models}
        self._quiet_until: dict[str, float] = {}

    def config(self, name: str, trial: Trial) -> ModelEndpoint:
        if (endpoint := self._endpoints.get(name)) is None:
            raise ConfigurationError("unknown_model", f"The worker's OPSGYM_MODELS has no model {name!r}.")
        if (now := endpoint.config.model) != (was := trial.models.get(name)):
            raise ConfigurationError(
                "model_changed",
                f"Model {name!r} changed from {was!r} to {now!r} during this evaluation. "
                "Restore it in OPSGYM_MODELS, or start a new evaluation.",
            )
        return endpoint.config

    def complete(self, name: str, lease: Lease, account: TrialAccount, request: Json) -> Answer:
        """The trial's next saved reply if it has one, or else a new reply from the model."""
        trial = lease.trial

        def check() -> None:
            self._readiness.wait(lease)
            lease.wait()
            self._budgets.check(trial)

        def guard(ask: Callable[[], Answer]) -> Answer:
            try:
                with self._limiters[name].slot(trial.project, check):
                    answer = self._metrics[name].count(ask)
                    account.add(answer)
            except ProviderUnavailable as fault:
                if not fault.throttled:  # the evaluation's `slowed` field reports a 429
                    self._warn(name, fault)
                raise
            except OversizeReply as fault:
                if trial.request.token_cap or trial.request.cost_cap:
                    detail = f"{fault} Its usage is unknown, so a cap cannot be held."
                    raise ConfigurationError("usage_unknown", detail) from None
                raise
            return answer

        sampling = trial.request.sampling.model_dump(exclude_none=True)
        return account.reuse() or Retrying(
            retry=retry_if_exception_type(ProviderUnavailable),
            stop=stop_after_attempt(self._endpoints[name].config.max_retries + 1),
            wait=_wait,
            sleep=lease.wait,
            reraise=True,
        )(guard, lambda: self._scheduler.once(self._endpoints[name].ask(request | sampling)))

    def _warn(self, name: str, fault: ProviderUnavailable) -> None:
        """Retries can take minutes, in which an evaluation would otherwise just seem slow."""
        if (now := time.monotonic()) >= self._quiet_until.get(name, 0):
            self._quiet_until[name] = now + _QUIET_SECONDS
            logger.warning("The model %r is failing, and will be retried: %.200r", name, str(fault))

    async def close(self) -> None:
        await asyncio.gather(*(endpoint.close() for endpoint in self._endpoints.values()))

    async def renew_slots(self) -> None:
        await asyncio.gather(*(limiter.renew() for limiter in self._limiters.values()))


def require_usage(trial: Trial, usage: Usage | None) -> None:
    """A cap that cannot be counted against would let an evaluation spend without bound."""
    if usage and trial.request.token_cap and None in (usage.prompt_tokens, usage.completion_tokens):
        raise ConfigurationError(
            "usage_unknown", "The model's endpoint reported no usage, so token_cap cannot be held."
        )
    if usage and trial.request.cost_cap and usage.cost is None:
        raise ConfigurationError(
            "cost_unknown",
            "A turn's cost is unknown, so cost_cap cannot be held. It needs usage and the model's prices.",
        )


def _wait(attempt: RetryCallState) -> float:
    fault = attempt.outcome and attempt.outcome.exception()
    backoff = wait_random_exponential(0.5, max=30)(attempt)
    return backoff + (fault.retry_after if isinstance(fault, ProviderUnavailable) else 0)
