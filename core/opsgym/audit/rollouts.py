"""Plays the episodes that the checks examine, and compares and rewrites their actions."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

from opsgym.audit.report import CheckFailed, Replay, Scores, describe_exception
from opsgym.environment import AnyEnvironment, Policy, Privileged
from opsgym.episode import Episode, policy_action
from opsgym.errors import InvalidInput
from opsgym.types import Info, Json, Scenario, Split
from opsgym.validation import MAX_TEXT_LENGTH, parse

ROUNDING = 1e-5  # scores and returns this close are equal

Action = Json | None
"""An action, or None for a turn that could not be parsed."""

Player = Callable[["Run"], Iterable[Action]]
"""Yields a run's actions, and may read the run as it grows. When the actions run out, the episode is ended."""


@dataclass
class Run:
    """An episode at each of its steps: `actions[n]` led from `episodes[n]` to `episodes[n + 1]`."""

    scenario: Scenario
    episodes: list[Episode]
    actions: list[Action]
    infos: list[Info]

    @classmethod
    def start(cls, env: AnyEnvironment, seed: int, split: Split = "test") -> Self:
        run = cls(Scenario(env.name, env.task, split, seed), [], [], [])
        with run.failing_on_error():
            run.episodes.append(Episode.start(env, split, seed))
        return run

    def until(self, step: int) -> "Run":
        """Returns a fork after this many steps."""
        return Run(self.scenario, self.episodes[: step + 1], self.actions[:step], self.infos[:step])

    def step(self, action: Action) -> None:
        self.actions.append(action)
        episode, info = self.last.step(action)
        self.episodes.append(episode)
        self.infos.append(info)

    def play(self, player: Player) -> Self:
        """Plays to the end. If the player stops first, the ended episode is appended to `episodes` with no action."""
        with self.failing_on_error():
            for action in () if self.last.progress.done else player(self):
                self.step(action)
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
        """Returns everything that an agent is shown after this many steps."""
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
        return Replay.model_construct(split=self.scenario.split, seed=self.scenario.seed, actions=list(self.actions))

    @contextmanager
    def failing_on_error(self) -> Iterator[None]:
        """Turns an exception from the environment into a failed check, with the actions that reproduce it."""
        try:
            yield
        except CheckFailed:
            raise
        except Exception as error:
            raise CheckFailed(describe_exception(error), self.replay()) from error

    @property
    def last(self) -> Episode:
        return self.episodes[-1]

    @property
    def result(self) -> "RunResult":
        progress = self.last.progress
        assert progress.grade and progress.grade["score"] is not None
        return RunResult(progress.grade["score"], progress.grade["success"], progress.total_reward)


@dataclass(frozen=True, slots=True)
class RunResult:
    score: float
    success: bool
    total_reward: float

    def excess_over(self, other: "RunResult", name: str) -> str | None:
        """If this has the higher return or score, describes the two figures. `name` is what to call `other`."""
        figures = ("a return", self.total_reward, other.total_reward), ("a score", self.score, other.score)
        for words, mine, theirs in figures:
            if mine > theirs + ROUNDING:
                return f"{words} of {mine:g}, and {name} {theirs:g}"
        return None


def summarise(name: str, results: Sequence[RunResult]) -> Scores:
    return Scores(
        name=name,
        episodes=len(results),
        score=round(fmean(each.score for each in results), 6),
        success_rate=round(fmean(each.success for each in results), 6),
        total_reward=round(fmean(each.total_reward for each in results), 6),
    )


def following(policy: Policy | Privileged) -> Player:
    def actions(run: Run) -> Iterator[Action]:
        while (action := policy_action(policy, run.scenario, run.last)) is not None:
            yield action

    return actions


def scripted(actions: Sequence[Action]) -> Player:
    return lambda run: actions


def transcript(run: Run) -> list[Json]:
    """Returns an entry for the start and for each step, followed by the episode's final progress."""
    entries = [
        {"action": action, **run.view(step), "state": run.episodes[step].state.model_dump(mode="json")}
        for step, action in enumerate([None, *run.actions])
    ]
    return [*entries, run.last.progress.model_dump(mode="json")]


def difference(one: Any, other: Any, path: str = "") -> str | None:
    """Describes the first place where two JSON values differ. The order of keys counts."""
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


def prose(action: Action) -> list[str]:
    """Returns an action's free text: its only string, or those with several words. The others are names and ids."""
    found = list(strings(action))
    return found if len(found) == 1 else [each for each in found if " " in each]


def rewritten(env: AnyEnvironment, action: Action, old: list[str], new: str) -> Action:
    """Replaces each of the `old` strings with `new`, unless the action would then be invalid."""

    def walk(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: walk(each) for key, each in value.items()}
        if isinstance(value, list):
            return [walk(each) for each in value]
        return new[:MAX_TEXT_LENGTH] if value in old else value

    changed: Action = walk(action)
    return changed if is_action(env, changed) else action


def is_action(env: AnyEnvironment, action: Action) -> bool:
    try:
        parse(env.action_type, action, "action")
    except InvalidInput:
        return False
    return True
