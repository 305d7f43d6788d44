"""Leases trials one after another, plays each through the gateway, and handles the ones that fail."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from opsgym import registry
from opsgym.agents.model import ModelAgent
from opsgym.agents.multi_role import Member, MultiRoleAgent
from opsgym.agents.policy import PolicyAgent
from opsgym.api.episodes import EndEpisode, EpisodeRecord, NewStep, Step, StepReply, Usage
from opsgym.api.evaluations import OpenTrial
from opsgym.environment import AnyEnvironment
from opsgym.episode import errored, failure_text
from opsgym.errors import Conflict, Forbidden, InvalidInput, NotFound, OpsgymError, Unavailable
from opsgym.providers.endpoint import Answer
from opsgym.providers.errors import ConfigurationError, ContextOverflow, OversizeReply, ProviderUnavailable
from opsgym.types import Json, Progress, Scenario
from opsgym_services.request_id import REQUEST_ID
from opsgym_storage.sql import rows
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.evaluations import Evaluations
from opsgym_storage.sql.trials import TrialQueue
from opsgym_worker.metrics import TRIALS
from opsgym_worker.trials.budgets import BudgetTracker, CapReached, TrialAccount
from opsgym_worker.trials.gateway_client import GatewayClient
from opsgym_worker.trials.leases import Interrupted, Lease, Leases
from opsgym_worker.trials.model_calls import ModelCaller, require_usage

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1


@dataclass(frozen=True)
class TrialRunner:
    queue: TrialQueue
    leases: Leases
    evaluations: Evaluations
    budgets: BudgetTracker
    play: Callable[[Lease], None]
    max_failures: int

    def work(self) -> None:
        """Run trials until none is waiting."""
        try:
            while True:
                with self.leases.next() as lease:
                    if lease is None:
                        return
                    REQUEST_ID.set(lease.trial.episode_id)
                    with TRIALS.track_inprogress():
                        self._attempt(lease)
        except Unavailable as outage:
            logger.warning("%s Trials will resume when it is back.", outage)
        finally:
            REQUEST_ID.set("")

    def _attempt(self, lease: Lease) -> None:
        trial = lease.trial
        try:
            self.play(lease)
        except Interrupted:
            self._release(lease)
        except CapReached as cap:
            self._release(lease, first=partial(self.evaluations.cancel, trial.evaluation, cap))
        except Unavailable as outage:  # an outage does not count as a failure of the trial
            logger.warning("Trial %s is postponed: %s", trial.episode_id, outage)
            with suppress(Interrupted):
                lease.wait(_RETRY_SECONDS)  # or this thread would race through every waiting trial
            self._release(lease)
        except Exception as fault:
            code = fault.code if isinstance(fault, Conflict) else None
            if code == "stale_lease":
                return
            # At the limit, the attempt that failed was the one that should have recorded the trial as errored.
            if (
                isinstance(fault, ConfigurationError | Forbidden)
                or code == "version_mismatch"
                or trial.failures >= self.max_failures
            ):
                error = fault if isinstance(fault, OpsgymError) else OpsgymError("worker_failed", str(fault))
                self._release(lease, first=partial(self.evaluations.fail, trial.evaluation, error))
            else:
                logger.exception("Trial %s failed and will be tried again", trial.episode_id)
                self._release(lease, failed=True)

    def _release(self, lease: Lease, *, first: Callable[[], None] | None = None, failed: bool = False) -> None:
        """Retries until the database is back, since only this process may have the trial's last replies."""
        while True:
            with suppress(Unavailable):
                self.budgets.save()
                if first:
                    first()
                self.queue.release(lease.trial, delay=_RETRY_SECONDS if failed else 0, failed=failed)
                return
            time.sleep(_RETRY_SECONDS)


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

    def play(self, lease: Lease) -> None:
        trial, part = lease.trial, lease.trial.part
        if (version := registry.find(part.env).version) != part.version:
            detail = f"It has version {part.version} of {part.env}; the worker has {version}."
            raise ConfigurationError("version_mismatch", detail)
        request = OpenTrial(
            **part.model_dump(exclude={"name"}),
            **{name: getattr(trial, name) for name in ("project", "evaluation", "seed", "trial", "previous")},
            **trial.request.model_dump(include={"split", "tags"}),
            agent=trial.request.label,
        )
        try:
            record = self._gateway.open_trial(trial, request)
        except OpsgymError as refusal:
            if refusal.code != "environment_failed":
                raise
            self._store_failed_start(lease, request, refusal.detail)
            return
        if not record.done and (ending := self._ending(lease, record)):
            self._gateway.end(trial, ending)

    def _ending(self, lease: Lease, record: EpisodeRecord) -> EndEpisode | None:
        """Step until the episode is over, or return the reason to end it."""
        account = TrialAccount(self._budgets, lease.trial, (step.usage for step in record.steps))
        if lease.trial.failures >= self._max_failures:
            detail = f"Its worker failed or died {lease.trial.failures} times."
            return EndEpisode(reason="errored", error=detail, error_code="worker")
        try:
            return self._run(lease, account, record)
        except ContextOverflow as fault:
            return EndEpisode(reason="context_overflow", error=str(fault), error_code="endpoint")
        except (ProviderUnavailable, OversizeReply) as fault:
            return EndEpisode(reason="errored", error=str(fault), error_code="endpoint")
        except _EnvironmentFailed as fault:
            return EndEpisode(reason="errored", error=str(fault), error_code="environment")

    def _run(self, lease: Lease, account: TrialAccount, record: EpisodeRecord) -> EndEpisode | None:
        trial, steps = lease.trial, record.steps
        for name in trial.models:  # raise a configuration error here, or it would be blamed on the environment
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
        """Retries while the gateway is down or busy, so that the model's reply is not lost."""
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
        env: AnyEnvironment = registry.find(record.env)(record.task, trial.part.config, trial.part.options)
        scenario, seats = Scenario(env.name, env.task, record.split, trial.seed, record.scenario_key), env.seats()

        def complete(name: str, body: Json) -> Answer:
            try:
                return self._models.complete(name, lease, account, body)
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

    def _store_failed_start(self, lease: Lease, request: OpenTrial, error: str) -> None:
        """The trial is stored as an errored episode with no steps, so that the other trials can go on."""
        trial = lease.trial
        if trial.previous and trial.tokens:  # a new episode would hide the paid steps from the next resume
            raise ConfigurationError("environment_failed", error)
        try:
            self._gateway.end(trial, EndEpisode(reason="errored", error=error, error_code="environment"))
        except Conflict:  # it was started once, so the environment has changed since
            raise ConfigurationError("environment_failed", error) from None
        except NotFound:
            now = datetime.now(UTC)
            fields = request.model_dump(exclude={"previous"}) | dict(errored(Progress(), "environment", error))
            empty: Json = {"first_observation": {}, "steps": [], "state": {}, "invalid_steps": 0, "usage": Usage()}
            record = EpisodeRecord(id=trial.episode_id, **fields, **empty, created_at=now, ended_at=now)
            self._archive.add([rows.row_of(dict(record), [])])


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
