"""Runs one trial of a judging: asks the judge about one stored episode, and stores the verdict."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar, TypeVarTuple

from opsgym.agents import judge
from opsgym.api.episodes import EpisodeRecord, Usage
from opsgym.episode import failure_text
from opsgym.errors import InvalidInput
from opsgym.providers.errors import ContextOverflow, OversizeReply, ProviderUnavailable, RequestRejected
from opsgym_storage.sql.episodes import History
from opsgym_storage.sql.judgings import JudgeResult, Judgings
from opsgym_worker.models.caller import ModelCaller, require_usage
from opsgym_worker.trials.budgets import BudgetTracker, TrialAccount
from opsgym_worker.trials.leases import Lease

logger = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")
ArgumentsT = TypeVarTuple("ArgumentsT")

_THREADS = 3  # any more could keep the renewal of leases waiting for a thread or a connection


@dataclass(frozen=True)
class JudgeExecutor:
    history: History
    judgings: Judgings
    models: ModelCaller
    budgets: BudgetTracker
    max_failures: int
    _threads: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_THREADS))

    async def rate(self, lease: Lease) -> None:
        trial = lease.trial
        episode_id = await self._in_thread(self.judgings.episode_for, trial)
        finding: JudgeResult | None = None
        usage = None
        if episode_id and trial.failures >= self.max_failures:
            finding = JudgeResult(error=f"Its worker failed or died {trial.failures} times.")
        elif episode_id and (record := await self._in_thread(self.history.get, episode_id)):
            finding, usage = await self._ask(lease, record)
            await self.budgets.save()  # the reply is counted before its verdict can be read
        await self._in_thread(self.judgings.finish, trial, episode_id, finding)
        require_usage(trial, usage)

    async def _ask(self, lease: Lease, record: EpisodeRecord) -> tuple[JudgeResult | None, Usage | None]:
        try:
            case = await self._in_thread(judge.case_of, record)
        except Exception as fault:
            logger.exception("The %s environment failed to show episode %s to a judge", record.env, record.id)
            return JudgeResult(error=failure_text("environment", fault)), None
        if case is None:
            return None, None
        name, rubric = lease.trial.request.label, lease.trial.request.system_prompt or ""
        request = judge.request_for(case, rubric, with_schema=self.models.config(name, lease.trial).response_format)
        try:
            turn, usage = await self.models.complete(name, lease, TrialAccount(self.budgets, lease.trial), request)
        except (ContextOverflow, ProviderUnavailable, OversizeReply, RequestRejected) as fault:
            return JudgeResult(error=str(fault)), None
        try:
            return JudgeResult(*judge.read_verdict(turn, case), answered=True), usage
        except InvalidInput as fault:
            return JudgeResult(reason=judge.excerpt(turn.content), error=fault.detail, answered=True), usage

    async def _in_thread(self, job: Callable[[*ArgumentsT], ResultT], *arguments: *ArgumentsT) -> ResultT:
        async with self._threads:
            return await asyncio.to_thread(job, *arguments)
