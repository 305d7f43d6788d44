"""The configured models, each behind its endpoint's limits and the caps of whichever evaluation asks."""

import asyncio
import logging
import time
from collections.abc import Callable

from opsgym.agents.endpoint import Endpoint
from opsgym.agents.faults import EndpointDown, SetupFault
from opsgym.agents.model import ModelAgent
from opsgym.contract import AnyEnvironment
from opsgym.settings import Settings
from opsgym.types import Json
from opsgym.wire.episodes import Turn, Usage
from opsgym_storage.throttle import Throttle
from opsgym_worker.chores import Chores
from opsgym_worker.leases import Lease
from opsgym_worker.meter import Meter
from opsgym_worker.metrics import ModelMetrics
from opsgym_worker.pacer import Pacer

logger = logging.getLogger(__name__)

_QUIET_SECONDS = 60


class Models:
    def __init__(self, settings: Settings, meter: Meter, throttle: Throttle, chores: Chores) -> None:
        self._meter = meter
        self._endpoints = {name: Endpoint(config) for name, config in settings.models.items()}
        self._pacers = {name: Pacer(name, config, throttle, chores) for name, config in settings.models.items()}
        self._metrics = {name: ModelMetrics(name) for name in settings.models}
        self._quiet_until: dict[str, float] = {}

    def agent(self, name: str, env: AnyEnvironment, lease: Lease) -> ModelAgent:
        trial, endpoint = lease.trial, self._endpoints.get(name)
        if endpoint is None:
            raise SetupFault(f"The worker's OPSGYM_MODELS has no model {name!r}.")
        if (now := endpoint.config.model) != (was := trial.models.get(name)):
            raise SetupFault(f"It began with {was!r} as {name!r}, and the worker now has {now!r} under that name.")

        def check() -> None:
            lease.wait()
            self._meter.check(trial)

        def guard(ask: Callable[[], tuple[Turn, Usage]]) -> tuple[Turn, Usage]:
            try:
                with self._pacers[name].slot(check):
                    turn, usage = self._metrics[name].count(ask)
            except EndpointDown as fault:
                if not fault.throttled:  # the evaluation itself tells of that
                    self._warn(name, fault)
                raise
            self._meter.add(trial, usage)
            return turn, usage

        def complete(request: Json) -> tuple[Turn, Usage]:
            return endpoint.complete(request | trial.request.sampling.model_dump(exclude_none=True), lease.wait, guard)

        return ModelAgent(env, endpoint.config, complete, trial.request.system_prompt)

    def _warn(self, name: str, fault: EndpointDown) -> None:
        """Retries can take minutes, in which an evaluation would otherwise just seem slow."""
        if (now := time.monotonic()) >= self._quiet_until.get(name, 0):
            self._quiet_until[name] = now + _QUIET_SECONDS
            logger.warning("The model %r is failing, and will be retried: %.200r", name, str(fault))

    async def renew_slots(self) -> None:
        await asyncio.gather(*(pacer.renew() for pacer in self._pacers.values()))
