"""Plays the episodes that the checks examine, and compares and rewrites their actions."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

from opsgym.audit.report import CheckFailed, Replay, Scores, raised
from opsgym.environment import AnyEnvironment, Policy, Privileged
from opsgym.episode import Episode
from opsgym.errors import InvalidInput
from opsgym.types import Info, Json, Scenario, Split
from opsgym.validation import MAX_TEXT_LENGTH, parse

ROUNDING = 1e-5  # scores and returns this close are equal

Move = Json | None
"""An action, or None for a turn that could not be parsed."""

Player = Callable[["Run"], Iterable[Move]]
"""Gives the moves of a run, which it may watch as it grows. When they run out, the episode is ended."""


@dataclass
class Run:
    """An episode with all its earlier selves: `moves[n]` led from `episodes[n]` to `episodes[n + 1]`."""

    scenario: Scenario
    episodes: list[Episode]
    moves: list[Move]
    infos: list[Info]

    @classmethod
    def start(cls, env: AnyEnvironment, seed: int, split: Split = "test") -> Self:
        run = cls(Scenario(env.name, env.task, split, seed), [], [], [])
        with run.blamed():
            run.episodes.append(Episode.start(env, split, seed))
        return run

    def until(self, step: int) -> "Run":
        """A fork after this many steps."""
        return Run(self.scenario, self.episodes[: step + 1], self.moves[:step], self.infos[:step])

    def step(self, move: Move) -> None:
        self.moves.append(move)
        episode, info = self.last.step(move)
        self.episodes.append(episode)
        self.infos.append(info)

    def play(self, player: Player) -> Self:
        """Play on to the end. If the player stops first, the ended episode is one more in `episodes`."""
        with self.blamed():
            for move in () if self.last.progress.done else player(self):
                self.step(move)
                if self.last.progress.done:
                    break
            if not self.last.progress.done:
                self.episodes.append(self.last.end("ended_by_caller"))
        if self.last.progress.ending == "errored":
            raise CheckFailed(f"{self.last.progress.error}.", self.replay())
        return self

    def quit_after(self, step: int) -> "Run":
        return self.until(step).play(scripted([]))

    def view(self, step: int) -> Json:
        """All that an agent is shown after this many steps."""
        episode, info = self.episodes[step], self.infos[step - 1] if step else None
        observation = episode.observe()
        return {
            "observation": observation,
            "info": info,
            "reward": episode.progress.last_reward,
            "done": episode.progress.done,
            "describe": episode.env.describe(observation, info),
            "seats": {name: seat.describe(observation, None) for name, seat in episode.env.seats().items()},
        }

    def replay(self) -> Replay:
        return Replay.model_construct(split=self.scenario.split, seed=self.scenario.seed, actions=list(self.moves))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns what the environment raises into a breach that says how to get here."""
        try:
            yield
        except CheckFailed:
            raise
        except Exception as fault:
            raise CheckFailed(raised(fault), self.replay()) from fault

    @property
    def last(self) -> Episode:
        return self.episodes[-1]

    @property
    def outcome(self) -> "Outcome":
        progress = self.last.progress
        assert progress.grade and progress.grade["score"] is not None
        return Outcome(progress.grade["score"], progress.grade["success"], progress.total_reward)


@dataclass(frozen=True, slots=True)
class Outcome:
    score: float
    success: bool
    total_reward: float

    def excess_over(self, other: "Outcome", name: str) -> str | None:
        """If this has the higher return or score, the two figures in words. `name` is what to call `other`."""
        for words, mine, theirs in (
            ("a return", self.total_reward, other.total_reward),
            ("a score", self.score, other.score),
        ):
            if mine > theirs + ROUNDING:
                return f"{words} of {mine:g}, and {name} {theirs:g}"
        return None


def summarise(name: str, outcomes: Sequence[Outcome]) -> Scores:
    return Scores(
        name=name,
        episodes=len(outcomes),
        score=round(fmean(each.score for each in outcomes), 6),
        success_rate=round(fmean(each.success for each in outcomes), 6),
        total_reward=round(fmean(each.total_reward for each in outcomes), 6),
    )


def following(policy: Policy | Privileged) -> Player:
    """Seeded as an evaluation's first trial is, so that the two give the same figures."""

    def moves(run: Run) -> Iterator[Move]:
        while True:
            rng = run.scenario.rng("policy", 0, len(run.moves))
            if isinstance(policy, Privileged):
                action = policy.act(run.last.state, rng)
            else:
                action = policy(run.last.observe(), rng)
            if action is None:
                return
            yield action

    return moves


def scripted(moves: Sequence[Move]) -> Player:
    return lambda run: moves


def _entry(run: Run, step: int) -> Json:
    episode = run.episodes[step]
    return {
        "action": run.moves[step - 1] if step else None,
        **run.view(step),
        "state": episode.state.model_dump(mode="json"),
    }


def transcript(run: Run) -> list[Json]:
    """An entry for the opening and for each step, and then how it ended."""
    return [*(_entry(run, step) for step in range(len(run.moves) + 1)), run.last.progress.model_dump(mode="json")]


def difference(one: Any, other: Any, path: str = "") -> str | None:
    """The first place where two JSON values differ, in words. The order of keys counts."""
    if isinstance(one, dict) and isinstance(other, dict) and list(one) == list(other):
        inner = (difference(one[key], other[key], f"{path}.{key}" if path else key) for key in one)
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        inner = (difference(a, b, f"{path}[{index}]") for index, (a, b) in enumerate(zip(one, other, strict=True)))
    elif one == other and not isinstance(one, dict):
        return None
    else:
        return _contrast(path, json.dumps(one, ensure_ascii=False), json.dumps(other, ensure_ascii=False))
    return next(filter(None, inner), None)


def _contrast(path: str, one: str, other: str) -> str:
    shared = next((index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), 0)
    start = max(0, shared - 30)
    dots = "..." if start else ""
    return f"{path} goes from {dots}{one[start : start + 80]} to {dots}{other[start : start + 80]}"


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings(each)


def prose(move: Move) -> list[str]:
    """What the agent wrote freely: an action's only string, or those of several words. The rest are names and ids."""
    found = list(strings(move))
    return found if len(found) == 1 else [each for each in found if " " in each]


def rewritten(env: AnyEnvironment, move: Move, old: list[str], new: str) -> Move:
    """The move with each of `old` replaced by `new`, if it is then still an action."""

    def walk(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: walk(each) for key, each in value.items()}
        if isinstance(value, list):
            return [walk(each) for each in value]
        return new[:MAX_TEXT_LENGTH] if value in old else value

    changed: Move = walk(move)
    return changed if is_action(env, changed) else move


def is_action(env: AnyEnvironment, move: Move) -> bool:
    try:
        parse(env.action_type, move, "action")
    except InvalidInput:
        return False
    return True
