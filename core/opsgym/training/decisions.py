"""Decisions to practise on, and what a reply to one is worth.

An episode is a value, so every candidate is played on a fork of the same state and meets the same future.
"""

from dataclasses import dataclass

from opsgym.agents import parsing
from opsgym.agents.messages import Transcript
from opsgym.api.episodes import Step
from opsgym.environment import AnyEnvironment, Privileged
from opsgym.episode import Episode
from opsgym.errors import InvalidInput
from opsgym.types import Json, Scenario

_HORIZON = 6


@dataclass(frozen=True)
class Decision:
    scenario: Scenario
    episode: Episode
    view: str | None
    prompt: list[Json]


@dataclass(frozen=True)
class Outcome:
    reward: float
    unparsed: bool
    invalid: bool  # an unparsed reply is invalid too


class DecisionSampler:
    """`guide` is the built-in policy that leads up to each decision, takes the other seats and plays the roll-out."""

    def __init__(self, env: AnyEnvironment, guide: str, horizon: int | None = None) -> None:
        if guide not in env.policies:
            raise InvalidInput.unknown("guide", guide, env.policies)
        self._env = env
        self._guide = env.policies[guide]
        # Without seats the world waits for the agent, so a roll-out pays a reply for leaving its work to the guide.
        self._horizon = (_HORIZON if env.seats() else 0) if horizon is None else horizon

    def decision(self, seed: int) -> Decision:
        """One step of this training scenario, and one seat if there are any, drawn evenly."""
        scenario = Scenario(self._env.name, self._env.task, "train", seed)
        states, steps = [Episode.start(self._env, "train", seed)], list[Step]()
        while (action := self._guided(scenario, states[-1])) is not None:
            after, info = states[-1].step(action)
            if after.progress.done:
                break
            states.append(after)
            reward = after.progress.last_reward
            steps.append(
                Step(
                    step=len(steps) + 1,
                    action=action,
                    observation=after.observe(),
                    reward=reward,
                    done=False,
                    info=info,
                )
            )
        rng, views = scenario.rng("decision"), list(self._env.seats())
        played, view = rng.randrange(len(states)), rng.choice(views) if views else None
        prompt = Transcript(self._env, states[0].observe(), steps).prompt(played, view)
        return Decision(scenario, states[played], view, prompt)

    def outcome(self, decision: Decision, reply: str | None) -> Outcome:
        """The rewards of the reply's step and the roll-out, with any settlement. None is a reply that was cut off."""
        seat = self._env.seats()[decision.view] if decision.view else None
        try:
            own = parsing.action_in_text(seat or self._env, reply)
        except InvalidInput:
            own = None
        action = seat.put(self._guided(decision.scenario, decision.episode) or {}, own) if seat else own
        episode, info = decision.episode.step(action)
        invalid = own is None or not info["valid"]
        for _ in range(0 if invalid and not seat else self._horizon):
            if episode.progress.done:
                break
            action = self._guided(decision.scenario, episode)
            episode = episode.end("ended_by_caller") if action is None else episode.step(action)[0]
        reward = episode.progress.total_reward - decision.episode.progress.total_reward
        return Outcome(reward, unparsed=own is None, invalid=invalid)

    def _guided(self, scenario: Scenario, episode: Episode) -> Json | None:
        rng = scenario.rng("policy", 0, episode.progress.step_count)
        if isinstance(self._guide, Privileged):
            return self._guide.act(episode.state, rng)
        return self._guide(episode.observe(), rng)
