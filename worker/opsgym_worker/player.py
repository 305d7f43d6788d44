"""Plays one trial through the gateway's API, from wherever its episode stands."""

from opsgym import registry
from opsgym.agents.endpoint import Endpoint
from opsgym.agents.faults import ContextOverflow, EndpointDown, SetupFault
from opsgym.agents.model import ModelAgent, as_invalid
from opsgym.agents.policy import PolicyAgent
from opsgym.errors import InvalidInput
from opsgym.settings import Settings
from opsgym.types import Scenario
from opsgym.wire.episodes import EndEpisode, EpisodeRecord, NewStep, Step
from opsgym.wire.evaluations import OpenTrial
from opsgym_storage.trials import Trial
from opsgym_worker.gateway import Gateway
from opsgym_worker.leases import Lease


class Player:
    def __init__(self, settings: Settings, gateway: Gateway) -> None:
        self._gateway = gateway
        self._max_failures = settings.max_trial_failures
        self._endpoints = {name: Endpoint(config) for name, config in settings.models.items()}

    def play(self, lease: Lease) -> None:
        trial = lease.trial
        agent = self._agent(lease)
        place = {"task": trial.task, "seed": trial.seed, "trial": trial.trial, "evaluation": trial.evaluation}
        shared = trial.request.model_dump(include={"env", "split", "agent", "config", "options"})
        opening = OpenTrial.model_validate(shared | place | {"version": trial.version, "project": trial.project})
        record = self._gateway.open_trial(trial.episode_id, opening, trial.lease)
        if not record.done and (ending := self._run(agent, lease, record)):
            self._gateway.end(trial.episode_id, ending, trial.lease)

    def _run(self, agent: PolicyAgent | ModelAgent, lease: Lease, record: EpisodeRecord) -> EndEpisode | None:
        """Step until the episode is over, or return the reason to end it."""
        if lease.trial.failures >= self._max_failures:
            return EndEpisode(reason="errored", error=f"Its worker failed or died {lease.trial.failures} times.")
        steps = record.steps
        while not (steps and steps[-1].done):
            lease.wait()
            try:
                move = agent.move(record.first_observation, steps)
            except ContextOverflow as fault:
                return EndEpisode(reason="context_overflow", error=str(fault))
            except EndpointDown as fault:
                return EndEpisode(reason="errored", error=str(fault))
            if move is None:
                return EndEpisode()
            steps.append(self._step(lease.trial, move))
        return None

    def _step(self, trial: Trial, move: NewStep) -> Step:
        try:
            reply = self._gateway.step(trial.episode_id, move, trial.lease)
        except InvalidInput as refusal:
            if move.turn is None:
                raise
            move = as_invalid(move, move.turn, refusal)
            reply = self._gateway.step(trial.episode_id, move, trial.lease)
        return Step.model_validate(dict(move) | dict(reply))

    def _agent(self, lease: Lease) -> PolicyAgent | ModelAgent:
        trial, request = lease.trial, lease.trial.request
        environment = registry.find(request.env)
        if environment.version != trial.version:
            raise SetupFault(f"It has version {trial.version} of {request.env}; the worker has {environment.version}.")
        env = environment(trial.task, request.config, request.options)
        if request.agent in env.policies:
            scenario = Scenario(env.name, env.task, request.split, trial.seed)
            return PolicyAgent(env, env.policies[request.agent], scenario, trial.trial)
        if request.agent in self._endpoints:
            return ModelAgent(env, self._endpoints[request.agent], lease.wait)
        raise SetupFault(f"The worker's OPSGYM_MODELS has no model {request.agent!r}.")
