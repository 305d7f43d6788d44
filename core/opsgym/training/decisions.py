"""Step-level rollouts: a group is several replies to one state of an episode that the model is playing.

Episodes are immutable, so each reply is played on a fork of the same state, with the same later random events.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from opsgym.agents import messages, parsing
from opsgym.agents.messages import Transcript
from opsgym.api.episodes import Step
from opsgym.environment import AnyEnvironment
from opsgym.episode import Episode, policy_action
from opsgym.errors import InvalidInput
from opsgym.training.chat_format import ChatFormat, Reply
from opsgym.training.rollouts import Rollout, Sample, check_fits, score_of, step_of, tools_of
from opsgym.types import Json, Scenario, Split
from opsgym.validation import parse


@dataclass
class _Trajectory:
    scenario: Scenario
    episode: Episode
    first_observation: Json
    steps: list[Step] = field(default_factory=list)

    def play(self, action: Json | None) -> None:
        self.episode, info = self.episode.step(action)
        self.steps.append(step_of(self.episode, action, info))


class _Decision(NamedTuple):
    trajectory: _Trajectory
    view: str | None
    prompt: list[int]


class DecisionPlayer:
    """`guide` is the built-in policy that plays the `horizon` steps after a reply, and the other seats in its step."""

    def __init__(self, env: AnyEnvironment, chat: ChatFormat, guide: str, horizon: int | None = None) -> None:
        if guide not in env.policies:
            raise InvalidInput.unknown("guide", guide, env.policies)
        self._env = env
        self._chat = chat
        self._guide_action = partial(policy_action, env.policies[guide])
        # With seats, a roll-out that stopped early would count a purchase's cost and not what it earns.
        # Without them, a stalling reply costs nothing, so a roll-out would reward it for the guide's later work.
        self._horizon = (env.max_steps if env.seats() else 0) if horizon is None else horizon
        self._views: list[str | None] = [*env.seats()] or [None]
        self._playing: dict[int, _Trajectory] = {}

    def groups(self, seeds: Sequence[int], size: int, sample: Sample) -> list[list[Rollout]]:
        """Each group continues an episode of its own by one step. A seed starts a new one when that has ended."""
        if not self._playing and self._env.seats():
            self._stagger(seeds, sample)
        decisions = [self._next_decision(place, seed) for place, seed in enumerate(seeds)]
        replies = iter(sample([each.prompt for each in decisions for _ in range(size)]))
        groups = []
        for decision in decisions:
            tried = self._try(decision, list(islice(replies, size)))
            groups.append(_with_unreadable_capped([rollout for rollout, _ in tried]))
            decision.trajectory.play(tried[0][1])  # not the best reply, or the model would never meet its own mistakes
        return groups

    def scores(self, split: Split, seeds: Sequence[int], sample: Sample) -> list[float | None]:
        trajectories = [self._start(split, seed) for seed in seeds]
        while playing := [each for each in trajectories if not each.episode.progress.done]:
            prompts = [self._prompt(each, view) for each in playing for view in self._views]
            replies = iter(zip(prompts, sample(prompts), strict=True))
            for trajectory in playing:
                action: Json | None = {}
                for view in self._views:
                    prompt, reply = next(replies)
                    action = self._put(view, action, self._parse(view, prompt, reply))
                trajectory.play(action)
        return [score_of(each.episode) for each in trajectories]

    def _stagger(self, seeds: Sequence[int], sample: Sample) -> None:
        """The model plays each episode to a different step, or every group of an update would be from one round."""
        last = self._env.max_steps
        for step in range(last):
            behind = [(place, seed) for place, seed in enumerate(seeds) if step < place * last // len(seeds)]
            if not behind:
                return
            decisions = [self._next_decision(place, seed) for place, seed in behind]
            replies = sample([each.prompt for each in decisions])
            for (trajectory, view, prompt), reply in zip(decisions, replies, strict=True):
                guide_action = self._guide_action(trajectory.scenario, trajectory.episode)
                trajectory.play(self._put(view, guide_action, self._parse(view, prompt, reply)))

    def _next_decision(self, place: int, seed: int) -> _Decision:
        if place not in self._playing or self._playing[place].episode.progress.done:
            self._playing[place] = self._start("train", seed)
        trajectory = self._playing[place]
        view = trajectory.scenario.rng("seat", len(trajectory.steps)).choice(self._views)
        return _Decision(trajectory, view, self._prompt(trajectory, view))

    def _start(self, split: Split, seed: int) -> _Trajectory:
        episode = Episode.start(self._env, split, seed)
        return _Trajectory(Scenario(self._env.name, self._env.task, split, seed), episode, episode.observe())

    def _prompt(self, trajectory: _Trajectory, view: str | None) -> list[int]:
        transcript = Transcript(self._env, trajectory.first_observation, trajectory.steps, self._chat.native_tools)
        tools = tools_of(self._env.seats()[view] if view else self._env, self._chat)
        return check_fits(self._chat.prompt(transcript.prompt(len(trajectory.steps), view), tools), self._chat)

    def _parse(self, view: str | None, prompt: list[int], reply: Reply) -> Json | None:
        turn = self._chat.turn(prompt, reply.ids)
        interface = self._env.seats()[view] if view else self._env
        try:
            parsing.check_whole(turn)
            if calls := messages.calls_of(turn):
                action = parsing.action_in_calls(interface, calls)
            else:
                action = parsing.action_in_text(interface, turn.content)
            parse(interface.action_type, action, "action")
        except InvalidInput:
            return None
        return action

    def _put(self, view: str | None, others: Json | None, own: Json | None) -> Json | None:
        return self._env.seats()[view].put(others or {}, own) if view else own

    def _try(self, decision: _Decision, replies: list[Reply]) -> list[tuple[Rollout, Json | None]]:
        """Each reply's rollout and action. Its reward is how much more it earns than the guide's own action.

        Without that subtraction, rewards would differ far more between states than between the replies to one.
        """
        trajectory, view, prompt = decision
        scenario, before = trajectory.scenario, trajectory.episode
        guide_action = self._guide_action(scenario, before)
        guide_return = self._return_after(scenario, _advance(before, guide_action), self._horizon)
        tried = []
        for reply in replies:
            parsed = self._parse(view, prompt, reply)
            episode, info = before.step(action := self._put(view, guide_action, parsed))
            invalid = parsed is None or not info["valid"]
            horizon = 0 if invalid and not view else self._horizon
            reward = self._return_after(scenario, episode, horizon) - guide_return
            rollout = Rollout(prompt, reward=reward, steps=1, invalid=invalid, unparsed=parsed is None)
            rollout.add(reply.ids, reply.logprobs, is_own=True)
            tried.append((rollout, action))
        return tried

    def _return_after(self, scenario: Scenario, episode: Episode, steps: int) -> float:
        """The episode's total reward once the guide has played this many more steps, with any settlement."""
        for _ in range(steps):
            if not episode.progress.done:
                episode = _advance(episode, self._guide_action(scenario, episode))
        return episode.progress.total_reward


def _with_unreadable_capped(group: list[Rollout]) -> list[Rollout]:
    """Caps an unreadable reply's reward at the lowest readable one, since doing nothing can beat a poor plan."""
    worst = min((each.reward or 0 for each in group if not each.unparsed), default=math.inf)
    return [replace(each, reward=min(each.reward or 0, worst)) if each.unparsed else each for each in group]


def _advance(episode: Episode, guide_action: Json | None) -> Episode:
    return episode.end("ended_by_caller") if guide_action is None else episode.step(guide_action)[0]
