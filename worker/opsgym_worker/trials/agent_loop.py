"""Asks a trial's agent for each step and plays it, from the trial's last stored step to its end."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Protocol

from opsgym import registry
from opsgym.agents.model import ModelAgent
from opsgym.agents.multi_role import Member, MultiRoleAgent
from opsgym.agents.policy import PolicyAgent
from opsgym.api.claims import Claim
from opsgym.api.episodes import EndEpisode, EndReply, EpisodeRecord, NewStep, Step, StepReply
from opsgym.api.evaluations import EvaluationTask
from opsgym.environment import AnyEnvironment
from opsgym.episode import failure_text
from opsgym.errors import InvalidInput, Unavailable
from opsgym.providers.endpoint import Answer
from opsgym.providers.errors import (
    ConfigurationError,
    ContextOverflow,
    OversizeReply,
    ProviderUnavailable,
    RequestRejected,
)
from opsgym.types import Json, Scenario
from opsgym_storage.sql.trials import Trial
from opsgym_worker.models.caller import ModelCaller, require_usage
from opsgym_worker.trials.budgets import BudgetTracker, TrialAccount
from opsgym_worker.trials.leases import Lease

logger = logging.getLogger(__name__)

Agent = PolicyAgent | ModelAgent | MultiRoleAgent
Opened = EpisodeRecord | Claim  # a trial's episode so far


class Gateway(Protocol):
    """Each request is safe to repeat after `Unavailable`."""

    async def step(self, trial: Trial, request: NewStep) -> StepReply: ...
    async def end(self, trial: Trial, request: EndEpisode) -> EndReply: ...


class _EnvironmentFailed(Exception):
    """The environment's own code raised. Another try would raise again, so the episode ends as errored."""


class _RequestFailed(BaseException):
    """Carries an exception from a model request through the environment's code, which must not be blamed for it."""

    def __init__(self, fault: Exception) -> None:
        self.fault = fault


class AgentLoop:
    def __init__(self, gateway: Gateway, models: ModelCaller, budgets: BudgetTracker, max_failures: int) -> None:
        self._gateway = gateway
        self._models = models
        self._budgets = budgets
        self._max_failures = max_failures

    async def play(self, lease: Lease, record: Opened) -> None:
        if ending := await self._ending(lease, record):
            await self._gateway.end(lease.trial, ending)

    async def _ending(self, lease: Lease, record: Opened) -> EndEpisode | None:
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

    async def _run(self, lease: Lease, account: TrialAccount, record: Opened) -> EndEpisode | None:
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

    async def _step(self, agent: Agent, lease: Lease, record: Opened, move: NewStep) -> tuple[NewStep, StepReply]:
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

    def _agent(self, lease: Lease, account: TrialAccount, record: Opened) -> Agent:
        trial, names = lease.trial, lease.trial.request.agent
        env = environment_of(trial.part)
        hidden = (record.scenario_key, record.dataset_row) if isinstance(record, EpisodeRecord) else ()
        scenario, seats = Scenario(env.name, env.task, trial.request.split, trial.seed, *hidden), env.seats()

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


def environment_of(part: EvaluationTask) -> AnyEnvironment:
    return _environment(part.env, part.task, json.dumps([part.config, part.options]))


@lru_cache(64)
def _environment(name: str, task: str, settings: str) -> AnyEnvironment:
    """An environment keeps no episode's state, so trials can share one. `settings` is its config and options."""
    return registry.create(name, task, *json.loads(settings))


@contextmanager
def _environment_code(record: Opened) -> Iterator[None]:
    """Turns an exception from an environment's prompts, tools or policies into `_EnvironmentFailed`."""
    try:
        yield
    except _RequestFailed as failed:
        raise failed.fault from None
    except Exception as fault:
        logger.exception("The %s environment failed in trial %s", record.env, record.id)
        raise _EnvironmentFailed(failure_text("environment", fault)) from None
