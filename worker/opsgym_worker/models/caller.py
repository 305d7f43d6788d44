"""Gets a trial's turn from a model, within the endpoint's limits and the evaluation's caps, and retries failures."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

from opsgym.api.episodes import Usage
from opsgym.providers.endpoint import Answer, Endpoint
from opsgym.providers.errors import (
    BudgetTooLarge,
    ConfigurationError,
    OversizeReply,
    ProviderUnavailable,
    UnfamiliarRefusal,
)
from opsgym.settings import ModelEndpoint, Settings
from opsgym.types import Json
from opsgym_storage.redis.rate_limits import EndpointLimits
from opsgym_storage.sql.trials import Trial
from opsgym_worker.metrics import ModelMetrics
from opsgym_worker.models.limiter import Displaced, ModelLimiter
from opsgym_worker.trials.budgets import BudgetTracker, TrialAccount
from opsgym_worker.trials.gateway_client import Readiness
from opsgym_worker.trials.leases import Lease

logger = logging.getLogger(__name__)

_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.5, 30
_QUIET_SECONDS = 60  # between warnings about one model


@dataclass
class _Model:
    config: ModelEndpoint
    limiter: ModelLimiter
    metrics: ModelMetrics
    endpoint: Endpoint | None = None
    quiet_until: float = 0


class ModelCaller:
    def __init__(
        self,
        settings: Settings,
        budgets: BudgetTracker,
        readiness: Readiness,
        shared: EndpointLimits,
        on_increase: Callable[[], None],
    ) -> None:
        """`on_increase` is called when an endpoint may have more requests in flight than before."""
        self._budgets = budgets
        self._models: dict[str, _Model] = {}
        self._loading = asyncio.Lock()
        # Several projects share twice a worker's concurrency.
        of_worker = settings.worker_concurrency and 2 * settings.worker_concurrency
        for name, config in settings.models.items():
            stated = config.max_concurrency or of_worker
            limiter = ModelLimiter(
                name, config, shared, stated=stated, is_ready=readiness.is_ready, on_increase=on_increase
            )
            self._models[name] = _Model(config, limiter, ModelMetrics(name))

    def places(self, name: str) -> int:
        """How many trials keep the model's endpoint busy now."""
        return self._models[name].limiter.places if name in self._models else 1

    def config(self, name: str, trial: Trial) -> ModelEndpoint:
        if (model := self._models.get(name)) is None:
            raise ConfigurationError("unknown_model", f"The worker's OPSGYM_MODELS has no model {name!r}.")
        if (now := model.config.model) != (was := trial.models.get(name)):
            raise ConfigurationError(
                "model_changed",
                f"Model {name!r} changed from {was!r} to {now!r} during this evaluation. "
                "Restore it in OPSGYM_MODELS, or start a new evaluation.",
            )
        return model.config

    async def complete(self, name: str, lease: Lease, account: TrialAccount, request: Json) -> Answer:
        """The trial's next saved reply if it has one, or else a new reply from the model."""
        if saved := account.reuse():
            return saved
        model, failures, was_refused = self._models[name], 0, False
        request = request | lease.trial.request.sampling.model_dump(exclude_none=True)
        while True:
            try:
                return await self._attempt(model, lease, account, request)
            except Displaced:
                continue
            except BudgetTooLarge as fault:
                request = fault.request
            except UnfamiliarRefusal:
                # The limit starts at one request, so the other trials must get their turns before all of them fail.
                if was_refused or not model.limiter.has_waiting:
                    raise
                was_refused = True
            except ProviderUnavailable as fault:
                # While the limit can still fall, a 429 may come from the worker's own attempt to raise it.
                failures += not (fault.throttled and model.limiter.limit > 1)
                if not fault.throttled:  # the evaluation's `slowed` field reports a 429
                    _warn(name, model, fault)
                if failures > model.config.max_retries:
                    raise
                longest = min(_FIRST_BACKOFF_SECONDS * 2 ** min(max(failures - 1, 0), 10), _LONGEST_BACKOFF_SECONDS)
                await lease.wait(fault.retry_after + random.uniform(0, longest))

    async def _attempt(self, model: _Model, lease: Lease, account: TrialAccount, request: Json) -> Answer:
        trial, endpoint = lease.trial, model.endpoint or await self._load(model)
        try:
            async with self._budgets.reserve(lease), model.limiter.slot(lease):
                self._budgets.check(trial)
                answer = await model.metrics.count(endpoint.ask(request))
                account.add(answer)
                return answer
        except OversizeReply as fault:
            if trial.request.token_cap or trial.request.cost_cap:
                detail = f"{fault} Its usage is unknown, so a cap cannot be held."
                raise ConfigurationError("usage_unknown", detail) from None
            raise

    async def _load(self, model: _Model) -> Endpoint:
        """An endpoint is made on a thread, because it imports its provider's SDK."""
        async with self._loading:
            model.endpoint = model.endpoint or await asyncio.to_thread(Endpoint, model.config)
            return model.endpoint

    async def renew_slots(self) -> None:
        await asyncio.gather(*(model.limiter.renew() for model in self._models.values()))

    async def close(self) -> None:
        for model in self._models.values():
            await model.limiter.close()
            if model.endpoint:
                await model.endpoint.close()


def _warn(name: str, model: _Model, fault: ProviderUnavailable) -> None:
    """Retries can take minutes, in which an evaluation would otherwise just seem slow."""
    if (now := time.monotonic()) >= model.quiet_until:
        model.quiet_until = now + _QUIET_SECONDS
        logger.warning("The model %r is failing, and will be retried: %.200r", name, str(fault))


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
