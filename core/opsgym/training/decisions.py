"""Samples decision points for GRPO, and computes the reward of a reply to one.

Episodes are immutable, so each reply is played on a fork of the same state, with the same later random events.
"""

from dataclasses import dataclass
from functools import partial

from opsgym.agents import parsing
from opsgym.agents.messages import Transcript
from opsgym.api.episodes import Step
from opsgym.environment import AnyEnvironment
from opsgym.episode import Episode, policy_action
from opsgym.errors import InvalidInput
from opsgym.types import Json, Scenario

_DEFAULT_HORIZON = 6


@dataclass(frozen=True)
class Decision:
    scenario: Scenario
    episode: Episode
    view: str | None
    prompt: list[Json]


@dataclass(frozen=True)
class ReplyResult:
    reward: float
    unparsed: bool
    invalid: bool  # an unparsed reply is invalid too


class DecisionSampler:
    """`guide` is the built-in policy that plays the steps before and after a decision, and the other seats."""

    def __init__(self, env: AnyEnvironment, guide: str, horizon: int | None = None) -> None:
        if guide not in env.policies:
            raise InvalidInput.unknown("guide", guide, env.policies)
        self._env = env
        self._guide_action = partial(policy_action, env.policies[guide])
        # Without seats, a stalling reply costs nothing, so a roll-out would reward it for the guide's later work.
        self._horizon = (_DEFAULT_HORIZON if env.seats() else 0) if horizon is None else horizon

    def decision(self, seed: int) -> Decision:
        """Picks a step of this training scenario at random, and a seat if there are any."""
        scenario = Scenario(self._env.name, self._env.task, "train", seed)
        states, steps = [Episode.start(self._env, "train", seed)], list[Step]()
        while (action := self._guide_action(scenario, states[-1])) is not None:
            after, info = states[-1].step(action)
            if after.progress.done:
                break
            states.append(after)
            seen = {"observation": after.observe(), "reward": after.progress.last_reward, "info": info}
            steps.append(Step(step=len(steps) + 1, action=action, done=False, **seen))
        rng, views = scenario.rng("decision"), list(self._env.seats())
        played, view = rng.randrange(len(states)), rng.choice(views) if views else None
        prompt = Transcript(self._env, states[0].observe(), steps).prompt(played, view)
        return Decision(scenario, states[played], view, prompt)

    def score_reply(self, decision: Decision, reply: str | None) -> ReplyResult:
        """Sums the rewards of the reply's step and the roll-out, with any settlement. A cut-off reply is None."""
        seat = self._env.seats()[decision.view] if decision.view else None
        try:
            parsed = parsing.action_in_text(seat or self._env, reply)
        except InvalidInput:
            parsed = None
        action = seat.put(self._guide_action(decision.scenario, decision.episode) or {}, parsed) if seat else parsed
        episode, info = decision.episode.step(action)
        invalid = parsed is None or not info["valid"]
        for _ in range(0 if invalid and not seat else self._horizon):
            if episode.progress.done:
                break
            action = self._guide_action(decision.scenario, episode)
            episode = episode.end("ended_by_caller") if action is None else episode.step(action)[0]
        reward = episode.progress.total_reward - decision.episode.progress.total_reward
        return ReplyResult(reward, unparsed=parsed is None, invalid=invalid)
