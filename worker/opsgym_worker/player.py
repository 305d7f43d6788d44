"""Plays one trial through the gateway's API, from wherever its episode stands."""

import logging

from opsgym import registry
from opsgym.agents.faults import ContextOverflow, EndpointDown, SetupFault
from opsgym.agents.model import ModelAgent
from opsgym.agents.policy import PolicyAgent
from opsgym.agents.team import Member, Team
from opsgym.contract import AnyEnvironment
from opsgym.errors import ErrorPrefix, InvalidInput, Unavailable
from opsgym.types import Scenario
from opsgym.wire.episodes import EndEpisode, EpisodeRecord, NewStep, Step
from opsgym.wire.evaluations import OpenTrial
from opsgym_storage.trials import Trial
from opsgym_worker.gateway import Gateway
from opsgym_worker.leases import Lease
from opsgym_worker.models import Models

logger = logging.getLogger(__name__)

Agent = PolicyAgent | ModelAgent | Team


class Player:
    def __init__(self, gateway: Gateway, models: Models, max_failures: int) -> None:
        self._gateway = gateway
        self._max_failures = max_failures
        self._models = models

    def play(self, lease: Lease) -> None:
        trial = lease.trial
        env = _rules(trial)
        opening = OpenTrial(
            **trial.part.model_dump(exclude={"name"}),
            **{name: getattr(trial, name) for name in ("project", "evaluation", "seed", "trial", "previous")},
            **trial.request.model_dump(include={"split", "tags"}),
            agent=trial.request.label,
        )
        record = self._gateway.open_trial(trial.episode_id, opening, trial.lease)
        scenario = Scenario(env.name, env.task, record.split, trial.seed, record.scenario_key)
        if not record.done and (ending := self._run(self._agent(env, scenario, lease), lease, record)):
            self._gateway.end(trial.episode_id, ending, trial.lease)

    def _run(self, agent: Agent, lease: Lease, record: EpisodeRecord) -> EndEpisode | None:
        """Step until the episode is over, or return the reason to end it."""
        if lease.trial.failures >= self._max_failures:
            return EndEpisode(reason="errored", error=f"{ErrorPrefix.WORKER} {lease.trial.failures} times.")
        steps = record.steps
        while not (steps and steps[-1].done):
            lease.wait()
            try:
                if (move := agent.move(record.first_observation, steps)) is None:
                    return EndEpisode()
                steps.append(self._step(agent, lease, move))
            except ContextOverflow as fault:
                return EndEpisode(reason="context_overflow", error=str(fault))
            except EndpointDown as fault:
                return EndEpisode(reason="errored", error=str(fault))
            _require_usage(lease.trial, move)
        return None

    def _step(self, agent: Agent, lease: Lease, move: NewStep) -> Step:
        """A turn that has been paid for waits out an outage here, for as long as the lease holds."""
        waited = False
        while True:
            try:
                reply = self._gateway.step(lease.trial.episode_id, move, lease.trial.lease)
            except Unavailable as outage:
                if not waited:
                    logger.warning("Trial %s waits to commit a step: %s", lease.trial.episode_id, outage)
                lease.wait(1 if waited else 0.1)
                waited = True
            except InvalidInput as refusal:
                if refusal.code == "episode_too_large":  # a model's own doing, and graded. A policy writes nothing
                    raise (ContextOverflow if move.usage else SetupFault)(refusal.detail) from None
                if (instead := agent.after_refusal(move, refusal)) is None:
                    raise
                move = instead
            else:
                return Step.model_validate(dict(move) | dict(reply))

    def _agent(self, env: AnyEnvironment, scenario: Scenario, lease: Lease) -> Agent:
        seats, names = env.seats(), lease.trial.request.agent
        if isinstance(names, str):
            if names in env.policies or not seats:
                return self._named(names, env, scenario, lease)
            names = {seat.role: names for seat in seats.values()}
        members = {role: Member(name, self._named(name, env, scenario, lease)) for role, name in names.items()}
        return Team(seats, members)

    def _named(self, name: str, env: AnyEnvironment, scenario: Scenario, lease: Lease) -> PolicyAgent | ModelAgent:
        if name in env.policies:
            return PolicyAgent(env, env.policies[name], scenario, lease.trial.trial)
        return self._models.agent(name, env, lease)


def _rules(trial: Trial) -> AnyEnvironment:
    part = trial.part
    environment = registry.find(part.env)
    if environment.version != part.version:
        raise SetupFault(f"It has version {part.version} of {part.env}; the worker has {environment.version}.")
    return environment(part.task, part.config, part.options)


def _require_usage(trial: Trial, move: NewStep) -> None:
    """A cap that cannot be counted against would let an evaluation spend without bound."""
    if (usage := move.usage) and trial.request.token_cap and None in (usage.prompt_tokens, usage.completion_tokens):
        raise SetupFault("The model's endpoint reported no usage, so token_cap cannot be held.")
    if usage and trial.request.cost_cap and usage.cost is None:
        raise SetupFault("A turn's cost is unknown, so cost_cap cannot be held. It needs usage and the model's prices.")
