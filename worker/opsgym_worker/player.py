"""Plays one trial through the gateway's API, from wherever its episode stands."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

from opsgym import registry
from opsgym.agents.model import ModelAgent
from opsgym.agents.multi_role import Member, MultiRoleAgent
from opsgym.agents.policy import PolicyAgent
from opsgym.api.episodes import EndEpisode, EpisodeRecord, NewStep, Step, StepReply, Usage
from opsgym.api.evaluations import OpenTrial
from opsgym.environment import AnyEnvironment
from opsgym.episode import errored
from opsgym.errors import Conflict, ErrorPrefix, InvalidInput, NotFound, OpsgymError, Unavailable
from opsgym.providers.errors import ConfigurationError, ContextOverflow, OversizeReply, ProviderUnavailable
from opsgym.providers.openai import Answer
from opsgym.types import Json, Progress, Scenario
from opsgym.validation import storable
from opsgym_storage.sql import rows
from opsgym_storage.sql.archive import Archive
from opsgym_worker.gateway import Gateway
from opsgym_worker.leases import Lease
from opsgym_worker.meter import Account, Meter
from opsgym_worker.models import Models, require_usage

logger = logging.getLogger(__name__)

Agent = PolicyAgent | ModelAgent | MultiRoleAgent

_LONGEST_ERROR = 1000


class _EnvironmentFailed(Exception):
    """The environment's own code raised. Another try would raise again, so the episode ends as errored."""


class _RequestFailed(BaseException):
    """Carries an exception from a model request through the environment's code, which must not be blamed for it."""

    def __init__(self, fault: Exception) -> None:
        self.fault = fault


class Player:
    def __init__(self, gateway: Gateway, archive: Archive, models: Models, meter: Meter, max_failures: int) -> None:
        self._gateway = gateway
        self._archive = archive
        self._models = models
        self._meter = meter
        self._max_failures = max_failures

    def play(self, lease: Lease) -> None:
        trial, part = lease.trial, lease.trial.part
        if (version := registry.find(part.env).version) != part.version:
            raise ConfigurationError(f"It has version {part.version} of {part.env}; the worker has {version}.")
        opening = OpenTrial(
            **part.model_dump(exclude={"name"}),
            **{name: getattr(trial, name) for name in ("project", "evaluation", "seed", "trial", "previous")},
            **trial.request.model_dump(include={"split", "tags"}),
            agent=trial.request.label,
        )
        try:
            record = self._gateway.open_trial(trial, opening)
        except OpsgymError as refusal:
            if refusal.code != "environment_failed":
                raise
            self._store_failed_start(lease, opening, refusal.detail)
            return
        if not record.done and (ending := self._ending(lease, record)):
            self._gateway.end(trial, ending)

    def _ending(self, lease: Lease, record: EpisodeRecord) -> EndEpisode | None:
        """Step until the episode is over, or return the reason to end it."""
        account = Account(self._meter, lease.trial, (step.usage for step in record.steps))
        if lease.trial.failures >= self._max_failures:
            return EndEpisode(reason="errored", error=f"{ErrorPrefix.WORKER} {lease.trial.failures} times.")
        try:
            return self._run(lease, account, record)
        except ContextOverflow as fault:
            return EndEpisode(reason="context_overflow", error=str(fault))
        except (ProviderUnavailable, OversizeReply, _EnvironmentFailed) as fault:
            return EndEpisode(reason="errored", error=str(fault))

    def _run(self, lease: Lease, account: Account, record: EpisodeRecord) -> EndEpisode | None:
        trial, steps = lease.trial, record.steps
        for name in trial.models:  # a setup fault must not be taken for the environment's below
            self._models.config(name, trial)
        with _environment_code(record):
            agent = self._agent(lease, account, record)
        while not (steps and steps[-1].done):
            lease.wait()
            with _environment_code(record):
                move = agent.move(record.first_observation, steps)
            if move is None:
                return EndEpisode()
            move, reply = self._step(agent, lease, record, move)
            steps.append(Step.model_validate(dict(move) | dict(reply)))
            if reply.ending != "errored":  # a resume plays such a step again, with the same replies
                account.stepped(is_last=reply.done)
            require_usage(trial, move.usage)
        return None

    def _step(self, agent: Agent, lease: Lease, record: EpisodeRecord, move: NewStep) -> tuple[NewStep, StepReply]:
        """A turn that has been paid for waits here while the gateway is down, or refuses the project."""
        waited = False
        while True:
            try:
                return move, self._gateway.step(lease.trial, move)
            except Unavailable as outage:
                if not waited:
                    logger.warning("Trial %s waits to commit a step: %s", record.id, outage)
                lease.wait(1 if waited else 0.1)
                waited = True
            except InvalidInput as refusal:
                if refusal.code == "episode_too_large":  # a model's own doing, and graded. A policy writes nothing
                    raise (ContextOverflow if move.usage else ConfigurationError)(refusal.detail) from None
                with _environment_code(record):
                    if (instead := agent.after_refusal(move, refusal)) is None:
                        raise  # a built-in policy's action is not valid
                move = instead

    def _agent(self, lease: Lease, account: Account, record: EpisodeRecord) -> Agent:
        trial, names = lease.trial, lease.trial.request.agent
        env: AnyEnvironment = registry.find(record.env)(record.task, trial.part.config, trial.part.options)
        scenario, seats = Scenario(env.name, env.task, record.split, trial.seed, record.scenario_key), env.seats()

        def complete(name: str, request: Json) -> Answer:
            try:
                return self._models.complete(name, lease, account, request)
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

    def _store_failed_start(self, lease: Lease, opening: OpenTrial, cause: str) -> None:
        """The trial is stored as an errored episode with no steps, so that the other trials can go on."""
        trial = lease.trial
        error = cause if cause.startswith(ErrorPrefix.ENVIRONMENT) else f"{ErrorPrefix.ENVIRONMENT}: {cause}"
        if trial.previous and trial.tokens:  # a new episode would hide the paid steps from the next resume
            raise ConfigurationError(error)
        try:
            self._gateway.end(trial, EndEpisode(reason="errored", error=error))
        except Conflict:  # it was started once, so the environment has changed since
            raise ConfigurationError(error) from None
        except NotFound:
            now = datetime.now(UTC)
            fields = opening.model_dump(exclude={"previous"}) | dict(errored(Progress(), error))
            empty: Json = {"first_observation": {}, "steps": [], "state": {}, "invalid_steps": 0, "usage": Usage()}
            record = EpisodeRecord(id=trial.episode_id, **fields, **empty, created_at=now, ended_at=now)
            self._archive.add([rows.row_of(dict(record), [])])


@contextmanager
def _environment_code(record: EpisodeRecord) -> Iterator[None]:
    """For a block that runs an environment's texts, tools or policies."""
    try:
        yield
    except _RequestFailed as failed:
        raise failed.fault from None
    except Exception as fault:
        logger.exception("The %s environment failed in trial %s", record.env, record.id)
        raise _EnvironmentFailed(storable(f"{ErrorPrefix.ENVIRONMENT}: {fault!r}"[:_LONGEST_ERROR])) from None
