"""Opens a leased trial's episode at the gateway, and has its agent play it."""

import asyncio

from opsgym import registry
from opsgym.api.episodes import EndEpisode
from opsgym.errors import Conflict, NotFound, OpsgymError
from opsgym.providers.errors import ConfigurationError
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.trials import Trial
from opsgym_worker.trials.agent_loop import AgentLoop
from opsgym_worker.trials.gateway_client import GatewayClient
from opsgym_worker.trials.leases import Lease


class TrialExecutor:
    def __init__(self, gateway: GatewayClient, archive: Archive, agents: AgentLoop) -> None:
        self._gateway = gateway
        self._archive = archive
        self._agents = agents
        self._imported: set[str] = set()

    async def play(self, lease: Lease) -> None:
        trial, part = lease.trial, lease.trial.part
        if part.env not in self._imported:  # importing an environment can take a second
            await asyncio.to_thread(registry.find, part.env)
            self._imported.add(part.env)
        if (version := registry.find(part.env).version) != part.version:
            detail = f"It has version {part.version} of {part.env}; the worker has {version}."
            raise ConfigurationError("version_mismatch", detail)
        try:
            record = await self._gateway.open_trial(trial, trial.opening())
        except OpsgymError as refusal:
            if refusal.code != "environment_failed":
                raise
            await self._store_failed_start(trial, refusal.detail)
            return
        if not record.done:
            await self._agents.play(lease, record)

    async def _store_failed_start(self, trial: Trial, error: str) -> None:
        """The trial is stored as an errored episode with no steps, so that the other trials can go on."""
        if trial.previous and trial.tokens:  # a new episode would hide the paid steps from the next resume
            raise ConfigurationError("environment_failed", error)
        try:
            await self._gateway.end(trial, EndEpisode(reason="errored", error=error, error_code="environment"))
        except Conflict:  # it was started once, so the environment has changed since
            raise ConfigurationError("environment_failed", error) from None
        except NotFound:
            await asyncio.to_thread(self._archive.add, [trial.failed_start(error)])
