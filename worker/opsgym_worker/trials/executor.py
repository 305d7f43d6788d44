"""Plays one trial through the gateway, from its last stored step to its end."""

import asyncio
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache, partial

from opsgym import registry
from opsgym.agents.model import ModelAgent
from opsgym.agents.multi_role import Member, MultiRoleAgent
from opsgym.agents.policy import PolicyAgent
from opsgym.api.episodes import EndEpisode, EpisodeRecord, NewStep, Step, StepReply, Usage
from opsgym.api.evaluations import OpenTrial
from opsgym.environment import AnyEnvironment
from opsgym.episode import errored, failure_text
from opsgym.errors import Conflict, InvalidInput, NotFound, OpsgymError, Unavailable
from opsgym.providers.endpoint import Answer
from opsgym.providers.errors import (
    ConfigurationError,
    ContextOverflow,
    OversizeReply,
    ProviderUnavailable,
    RequestRejected,
)
from opsgym.types import Json, Progress, Scenario
from opsgym_storage.sql import rows
from opsgym_storage.sql.archive import Archive
from opsgym_worker.models.caller import ModelCaller, require_usage
from opsgym_worker.trials.budgets import BudgetTracker, TrialAccount
from opsgym_worker.trials.gateway_client import GatewayClient
from opsgym_worker.trials.leases import Lease

logger = logging.getLogger(__name__)

Agent = PolicyAgent | ModelAgent | MultiRoleAgent


class _EnvironmentFailed(Exception):
    """The environment's own code raised. Another try would raise again, so the episode ends as errored."""


class _RequestFailed(BaseException):
    """Carries an exception from a model request through the environment's code, which must not be blamed for it."""

    def __init__(self, fault: Exception) -> None:
        self.fault = fault


class TrialExecutor:
    def __init__(
        self, gateway: GatewayClient, archive: Archive, models: ModelCaller, budgets: BudgetTracker, max_failures: int
    ) -> None:
        self._gateway = gateway
        self._archive = archive
        self._models = models
        self._budgets = budgets
        self._max_failures = max_failures
        self._imported: set[str] = set()

    async def play(self, lease: Lease) -> None:
        trial, part = lease.trial, lease.trial.part
        if part.env not in self._imported:  # importing an environment can take a second
            await asyncio.to_thread(registry.find, part.env)
            self._imported.add(part.env)
        if (version := registry.find(part.env).version) != part.version:
            detail = f"It has version {part.version} of {part.env}; the worker has {version}."
            raise ConfigurationError("version_mismatch", detail)
        request = OpenTrial(
            **part.model_dump(exclude={"name"}),
            **{name: getattr(trial, name) for name in ("project", "evaluation", "seed", "trial", "previous")},
            **trial.request.model_dump(include={"split", "dataset", "tags"}),
            agent=trial.request.label,
        )
        try:
            record = await self._gateway.open_trial(trial, request)
        except OpsgymError as refusal:
            if refusal.code != "environment_failed":
                raise
            await self._store_failed_start(lease, request, refusal.detail)
            return
        if not record.done and (ending := await self._ending(lease, record)):
            await self._gateway.end(trial, ending)

    async def _ending(self, lease: Lease, record: EpisodeRecord) -> EndEpisode | None:
        """Step until the episode is over, or return the reason to end it."""
        account = TrialAccount(self._budgets, lease.trial, (step.usage for step in record.steps))
        if lease.trial.failures >= self._max_failures:
            detail = f"Its worker failed or died {lease.trial.failures} times."
            return EndEpisode(reason="errored", error=detail, error_code="worker")
        try:
            return await self._run(lease, account, record)
        except ContextOverflow as fault:
            return EndEpisode(reason="context_overflow", error=str(fault), error_code="endpoint")
        except (ProviderUnavailable, OversizeReply, RequestRejected) as fault:
            return EndEpisode(reason="errored", error=str(fault), error_code="endpoint")
        except _EnvironmentFailed as fault:
            return EndEpisode(reason="errored", error=str(fault), error_code="environment")

    async def _run(self, lease: Lease, account: TrialAccount, record: EpisodeRecord) -> EndEpisode | None:
        trial, steps = lease.trial, record.steps
        for name in trial.models:  # raise a configuration error here, or it would be blamed on the environment
            self._models.config(name, trial)
        with _environment_code(record):
            agent = self._agent(lease, account, record)
        while not (steps and steps[-1].done):
            lease.check()
            with _environment_code(record):
                choose = agent.move_in_thread if isinstance(agent, PolicyAgent) else agent.move
                move = await choose(record.first_observation, steps)
            if move is None:
                return EndEpisode()
            move, reply = await self._step(agent, lease, record, move)
            steps.append(Step.model_validate(dict(move) | dict(reply)))
            if reply.ending != "errored":  # a resume plays such a step again, with the same replies
                account.stepped(is_last=reply.done)
            require_usage(trial, move.usage)
        return None

    async def _step(
        self, agent: Agent, lease: Lease, record: EpisodeRecord, move: NewStep
    ) -> tuple[NewStep, StepReply]:
        """Retries while the gateway is down or busy, so that the model's reply is not lost."""
        waited = False
        while True:
            try:
                return move, await self._gateway.step(lease.trial, move)
            except Unavailable as outage:
                if not waited:
                    logger.warning("Trial %s waits to commit a step: %s", record.id, outage)
                await lease.wait(1 if waited else 0.1)
                waited = True
            except InvalidInput as refusal:
                if refusal.code == "episode_too_large":
                    if move.usage:  # the model wrote too much, so the episode ends and is graded
                        raise ContextOverflow(refusal.detail) from None
                    raise ConfigurationError(refusal.code, refusal.detail) from None
                with _environment_code(record):
                    if (instead := agent.after_refusal(move, refusal)) is None:
                        raise  # a built-in policy's action is not valid
                move = instead

    def _agent(self, lease: Lease, account: TrialAccount, record: EpisodeRecord) -> Agent:
        trial, names = lease.trial, lease.trial.request.agent
        env = _environment(record.env, record.task, json.dumps([trial.part.config, trial.part.options]))
        scenario = Scenario(env.name, env.task, record.split, trial.seed, record.scenario_key, record.dataset_row)
        seats = env.seats()

        async def complete(name: str, body: Json) -> Answer:
            try:
                return await self._models.complete(name, lease, account, body)
            except Exception as fault:
                raise _RequestFailed(fault) from None

        def named(name: str) -> PolicyAgent | ModelAgent:
            if name not in trial.models:
                return PolicyAgent(env, env.policies[name], scenario, trial.trial)
            config = self._models.config(name, trial)
            return ModelAgent(env, config, partial(complete, name), trial.request.system_prompt)

        if isinstance(names, str):
            if names in env.policies or not seats:
                return named(names)
            names = {seat.role: names for seat in seats.values()}
        return MultiRoleAgent(seats, {role: Member(name, named(name)) for role, name in names.items()})

    async def _store_failed_start(self, lease: Lease, request: OpenTrial, error: str) -> None:
        """The trial is stored as an errored episode with no steps, so that the other trials can go on."""
        trial = lease.trial
        if trial.previous and trial.tokens:  # a new episode would hide the paid steps from the next resume
            raise ConfigurationError("environment_failed", error)
        try:
            await self._gateway.end(trial, EndEpisode(reason="errored", error=error, error_code="environment"))
        except Conflict:  # it was started once, so the environment has changed since
            raise ConfigurationError("environment_failed", error) from None
        except NotFound:
            now = datetime.now(UTC)
            fields = request.model_dump(exclude={"previous", "dataset"}) | dict(
                errored(Progress(), "environment", error)
            )
            empty: Json = {"first_observation": {}, "steps": [], "state": {}, "invalid_steps": 0, "usage": Usage()}
            record = EpisodeRecord(id=trial.episode_id, **fields, **empty, created_at=now, ended_at=now)
            await asyncio.to_thread(self._archive.add, [rows.row_of(dict(record), [])])


@lru_cache(64)
def _environment(name: str, task: str, settings: str) -> AnyEnvironment:
    """An environment keeps no episode's state, so trials can share one. `settings` is its config and options."""
    return registry.create(name, task, *json.loads(settings))


@contextmanager
def _environment_code(record: EpisodeRecord) -> Iterator[None]:
    """Turns an exception from an environment's prompts, tools or policies into `_EnvironmentFailed`."""
    try:
        yield
    except _RequestFailed as failed:
        raise failed.fault from None
    except Exception as fault:
        logger.exception("The %s environment failed in trial %s", record.env, record.id)
        raise _EnvironmentFailed(failure_text("environment", fault)) from None
