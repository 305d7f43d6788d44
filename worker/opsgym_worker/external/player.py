"""Assembles what plays an external evaluation: a program, or models that this machine can reach."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from opsgym import registry
from opsgym.api.evaluations import Evaluation
from opsgym.client import Client
from opsgym.errors import OpsgymError
from opsgym.settings import Settings
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.rate_limits import EndpointLimits
from opsgym_worker.external.agents import ExternalAgent
from opsgym_worker.external.claims import ClaimGateway, ClaimQueue
from opsgym_worker.external.programs import ProgramExecutor
from opsgym_worker.maintenance.scheduler import Scheduler
from opsgym_worker.models.caller import ModelCaller
from opsgym_worker.trials.agent_loop import AgentLoop, environment_of
from opsgym_worker.trials.budgets import BudgetTracker
from opsgym_worker.trials.gateway_client import Readiness
from opsgym_worker.trials.leases import Lease, Leases, Places
from opsgym_worker.trials.runner import LOCAL_STOP_SECONDS, TrialRunner

_POLL_SECONDS = 0.25  # for trials that become free, and for the evaluation's end
_RENEW_SECONDS = 1


class _Player:
    """It is made and used on the scheduler's loop."""

    def __init__(
        self, client: Client, evaluation: Evaluation, agent: ExternalAgent, scheduler: Scheduler, folder: Path
    ) -> None:
        self.queue = queue = ClaimQueue(client, evaluation)
        gateway, budgets = ClaimGateway(client), BudgetTracker(queue)
        program, settings = agent.program, Settings.load().model_copy(update={"models": agent.models})
        concurrency = program.concurrency if program else settings.worker_concurrency
        leases = Leases(queue, Places(concurrency, lambda name: self._models.places(name)))
        # With no failure allowed, an unexpected error stops the evaluation, rather than repeating in a loop of claims.
        self.runner = TrialRunner(queue, leases, queue, budgets, self._play, max_failures=0)
        self._redis = Connection(folder / "limits.sqlite")  # a model's limits are counted as in local mode
        readiness, limits = Readiness(gateway.require_ready, leases.are_confirmed), EndpointLimits(self._redis)
        self._models: ModelCaller = ModelCaller(settings, budgets, readiness, limits, self.runner.wake)
        self._agents = AgentLoop(gateway, self._models, budgets, settings.max_trial_failures)
        self._program = program and ProgramExecutor(program, gateway)

        async def poll() -> None:
            await budgets.save()
            self.runner.wake()

        scheduler.every(_POLL_SECONDS, "search for trials", poll)
        scheduler.every(_RENEW_SECONDS, "claim renewer", leases.renew)
        scheduler.every(_RENEW_SECONDS, "slot renewer", self._models.renew_slots)

    async def _play(self, lease: Lease) -> None:
        claim, part = self.queue.unopened.pop(lease.trial.episode_id), lease.trial.part
        lease.check()
        if self._program:
            await self._program.play(lease, claim, environment_of(part))
        else:
            await self._agents.play(lease, claim)

    async def close(self) -> None:
        await self.runner.abandon()
        await self._models.close()
        await self._redis.close()


@contextmanager
def playing(client: Client, evaluation: Evaluation, agent: ExternalAgent) -> Iterator[Callable[[], OpsgymError | None]]:
    """Plays in the background during the block. It gives a function that returns why this process had to stop, if so.

    If it had to, or the block raises, the evaluation is cancelled, since nothing plays it any more.
    """
    for part in evaluation.plan:
        registry.require_version(part.env, part.version)
    scheduler, was_interrupted = Scheduler(), True
    with tempfile.TemporaryDirectory() as folder:

        async def start() -> _Player:
            return _Player(client, evaluation, agent, scheduler, Path(folder))

        player = scheduler.once(start())
        try:
            yield lambda: player.queue.failure
            was_interrupted = False
        finally:
            try:
                scheduler.once(player.runner.drain(LOCAL_STOP_SECONDS))
            finally:  # a second Ctrl-C comes here
                scheduler.finish(player.close)
                if (failure := player.queue.failure) or was_interrupted:
                    with suppress(OpsgymError):  # a caller with no key may not cancel
                        client.cancel(evaluation.id, *((failure.detail, failure.code) if failure else ()))
