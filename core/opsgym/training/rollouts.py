"""Lets a model play whole episodes, a batch at a time, and records the token ids that it read and sampled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from opsgym.agents import messages, parsing
from opsgym.agents.schemas import as_functions
from opsgym.api.episodes import Step, Turn
from opsgym.environment import AgentInterface, AnyEnvironment
from opsgym.episode import Episode
from opsgym.errors import InvalidInput
from opsgym.training.chat_format import ChatFormat, Reply
from opsgym.types import Info, Json, Split

Sample = Callable[[list[list[int]]], list[Reply]]


@dataclass
class Rollout:
    prompt: list[int]
    completion: list[int] = field(default_factory=list)
    is_own: list[bool] = field(default_factory=list)  # for each token of the completion: did the model sample it?
    logprobs: list[float] = field(default_factory=list)
    reward: float | None = None  # None if the environment could not grade it
    steps: int = 0
    invalid: int = 0
    unparsed: int = 0  # these steps are invalid too

    def add(self, ids: list[int], logprobs: Sequence[float] = (), *, is_own: bool) -> None:
        self.completion += ids
        self.is_own += [is_own] * len(ids)
        self.logprobs += logprobs or [0.0] * len(ids)


class Player(Protocol):
    def groups(self, seeds: Sequence[int], size: int, sample: Sample) -> list[list[Rollout]]:
        """For each `train` seed, `size` rollouts whose rewards can be compared."""

    def scores(self, split: Split, seeds: Sequence[int], sample: Sample) -> list[float | None]:
        """The score of one episode on each seed."""


def has_spread(group: list[Rollout]) -> bool:
    return len({each.reward for each in group} - {None}) > 1


def score_of(episode: Episode) -> float | None:
    return episode.progress.grade["score"] if episode.progress.grade else None


def step_of(after: Episode, action: Json | None, info: Info) -> Step:
    """The record of the step that led to this episode."""
    progress = after.progress
    seen = {"observation": after.observe(), "reward": progress.last_reward, "info": info}
    return Step(step=progress.step_count, action=action, done=progress.done, **seen)


def tools_of(interface: AgentInterface, chat: ChatFormat) -> list[Json] | None:
    return as_functions(interface.tools()) if chat.native_tools else None


def check_fits(prompt: list[int], chat: ChatFormat) -> list[int]:
    if len(prompt) >= chat.window:
        detail = f"The first prompt has {len(prompt):,} tokens, and the model's context length is {chat.window:,}."
        raise InvalidInput("context_too_short", detail)
    return prompt


@dataclass
class _Game:
    episode: Episode
    rollout: Rollout


class EpisodePlayer:
    """A rollout is a whole episode, and its reward is the score. After `max_turns` it is ended and graded as it is."""

    def __init__(self, env: AnyEnvironment, chat: ChatFormat, max_turns: int | None = None) -> None:
        self._env = env
        self._chat = chat
        self._max_turns = max_turns or env.max_steps

    def groups(self, seeds: Sequence[int], size: int, sample: Sample) -> list[list[Rollout]]:
        rollouts = self._play("train", seeds, size, sample)
        return [rollouts[start : start + size] for start in range(0, len(rollouts), size)]

    def scores(self, split: Split, seeds: Sequence[int], sample: Sample) -> list[float | None]:
        return [each.reward for each in self._play(split, seeds, 1, sample)]

    def _play(self, split: Split, seeds: Sequence[int], copies: int, sample: Sample) -> list[Rollout]:
        games = []
        for seed in seeds:
            episode = Episode.start(self._env, split, seed)
            opening = messages.opening(self._env, episode.observe(), native_tools=self._chat.native_tools)
            prompt = check_fits(self._chat.prompt(opening, tools_of(self._env, self._chat)), self._chat)
            games += [_Game(episode, Rollout(prompt)) for _ in range(copies)]
        for turns_left in reversed(range(self._max_turns)):
            if playing := [each for each in games if not each.episode.progress.done]:
                replies = sample([each.rollout.prompt + each.rollout.completion for each in playing])
                for game, reply in zip(playing, replies, strict=True):
                    self._play_turn(game, reply, is_last=not turns_left)
        for game in games:
            game.rollout.reward = score_of(game.episode)
        return [each.rollout for each in games]

    def _play_turn(self, game: _Game, reply: Reply, *, is_last: bool) -> None:
        rollout = game.rollout
        turn = self._chat.turn(rollout.prompt + rollout.completion, reply.ids)
        rollout.add(reply.ids, reply.logprobs, is_own=True)
        calls, played = messages.calls_of(turn), []
        for call in calls or (None,):
            played.append(self._step(game, turn.model_copy(), call))
            if game.episode.progress.done:
                return
        if is_last:
            game.episode = game.episode.end("ended_by_caller")
            return
        feedback = self._chat.after(turn, messages.feedback_messages(self._env, calls, played))
        if len(rollout.prompt) + len(rollout.completion) + len(feedback) >= self._chat.window:
            game.episode = game.episode.end("context_overflow")
        else:
            rollout.add(feedback, is_own=False)

    def _step(self, game: _Game, turn: Turn, call: Json | None) -> Step:
        """As in an evaluation, a turn with no action costs a step, and the model is told why."""
        action = parsing.action_in_turn(self._env, turn, call)
        try:
            game.episode, info = game.episode.step(action)
        except InvalidInput as error:
            turn.mark_unreadable(error.detail)
            action, (game.episode, info) = None, game.episode.step(None)
        rollout = game.rollout
        rollout.steps += 1
        rollout.unparsed += action is None
        rollout.invalid += action is None or not info["valid"]
        return step_of(game.episode, action, info).model_copy(update={"turn": turn})
