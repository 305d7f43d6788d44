"""The configured models, each behind its endpoint's limits and the caps of whichever evaluation asks."""

import asyncio
import logging
import time
from collections.abc import Callable

from opsgym.api.episodes import Usage
from opsgym.providers.errors import ConfigurationError, OversizeReply, ProviderUnavailable
from opsgym.providers.openai import Answer, Endpoint
from opsgym.settings import ModelEndpoint, Settings
from opsgym.types import Json
from opsgym_storage.redis.rate_limits import EndpointLimits
from opsgym_storage.sql.trials import Trial
from opsgym_worker.chores import Chores
from opsgym_worker.leases import Lease
from opsgym_worker.meter import Account, Meter
from opsgym_worker.metrics import ModelMetrics
from opsgym_worker.pacer import Pacer
from opsgym_worker.readiness import Readiness

logger = logging.getLogger(__name__)

_QUIET_SECONDS = 60


class Models:
    def __init__(
        self, settings: Settings, meter: Meter, readiness: Readiness, throttle: EndpointLimits, chores: Chores
    ) -> None:
        self._meter = meter
        self._readiness = readiness
        self._endpoints = {name: Endpoint(config) for name, config in settings.models.items()}
        self._pacers = {name: Pacer(name, config, throttle, chores) for name, config in settings.models.items()}
        self._metrics = {name: ModelMetrics(name) for name in settings.models}
        self._quiet_until: dict[str, float] = {}

    def config(self, name: str, trial: Trial) -> ModelEndpoint:
        if (endpoint := self._endpoints.get(name)) is None:
            raise ConfigurationError(f"The worker's OPSGYM_MODELS has no model {name!r}.")
        if (now := endpoint.config.model) != (was := trial.models.get(name)):
            raise ConfigurationError(
                f"It began with {was!r} as {name!r}, and the worker now has {now!r} under that name."
            )
        return endpoint.config

    def complete(self, name: str, lease: Lease, account: Account, request: Json) -> Answer:
        """One reply for a trial: one that it has paid for already, or else a new one."""
        trial = lease.trial

        def check() -> None:
            self._readiness.wait(lease)
            lease.wait()
            self._meter.check(trial)

        def guard(ask: Callable[[], Answer]) -> Answer:
            try:
                with self._pacers[name].slot(trial.project, check):
                    answer = self._metrics[name].count(ask)
                    account.add(answer)
            except ProviderUnavailable as fault:
                if not fault.throttled:  # the evaluation itself tells of that
                    self._warn(name, fault)
                raise
            except OversizeReply as fault:
                if trial.request.token_cap or trial.request.cost_cap:
                    raise ConfigurationError(f"{fault} Its usage is unknown, so a cap cannot be held.") from None
                raise
            return answer

        sampling = trial.request.sampling.model_dump(exclude_none=True)
        return account.reuse() or self._endpoints[name].complete(request | sampling, lease.wait, guard)

    def _warn(self, name: str, fault: ProviderUnavailable) -> None:
        """Retries can take minutes, in which an evaluation would otherwise just seem slow."""
        if (now := time.monotonic()) >= self._quiet_until.get(name, 0):
            self._quiet_until[name] = now + _QUIET_SECONDS
            logger.warning("The model %r is failing, and will be retried: %.200r", name, str(fault))

    async def renew_slots(self) -> None:
        await asyncio.gather(*(pacer.renew() for pacer in self._pacers.values()))


def require_usage(trial: Trial, usage: Usage | None) -> None:
    """A cap that cannot be counted against would let an evaluation spend without bound."""
    if usage and trial.request.token_cap and None in (usage.prompt_tokens, usage.completion_tokens):
        raise ConfigurationError("The model's endpoint reported no usage, so token_cap cannot be held.")
    if usage and trial.request.cost_cap and usage.cost is None:
        raise ConfigurationError(
            "A turn's cost is unknown, so cost_cap cannot be held. It needs usage and the model's prices."
        )
