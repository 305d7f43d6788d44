"""Adds episodes to a rollup's totals, and takes them out again. Every amount is an integer, so nothing drifts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import isfinite
from operator import add, attrgetter, sub
from types import SimpleNamespace as Row
from typing import Any, NamedTuple, Self

from opsgym.api.scores import UNEXPLAINED
from opsgym.statistics import Sample
from opsgym_storage.analytics.attempts import Attempt
from opsgym_storage.analytics.ranking import Band, band_number, band_seeds
from opsgym_storage.analytics.sums import USAGE_COUNTS, Sums

Cell = tuple[Any, ...]  # a kind of total, and then the values that it is for

ANY_EPISODE = ("episode",)
DELETED = ""  # stands for an example that was deleted. It sorts before every id, so no other episode takes its place

_UNIT = 10**15
_FRACTIONAL = ("cost", "seconds")
_ERRORED = ("ending", "errored"), ("retried", "errored")
_usage_of = attrgetter(*USAGE_COUNTS)
_NO_USAGE = (None,) * len(USAGE_COUNTS)
_NONE_GIVEN, _NO_AMOUNTS = (False,) * len(USAGE_COUNTS), (0,) * len(USAGE_COUNTS)


class Change(NamedTuple):
    """A row of `changes`, without its group."""

    sign: int
    id: str
    seed: int
    in_evaluation: bool
    is_trial: bool  # an evaluation played it, though a resume may have replaced it since
    parent: str | None
    ending: str
    score: float | None
    success: bool
    step_count: int
    invalid_steps: int
    breakdown: dict[str, float]
    errors: list[str]
    losses: dict[str, float]
    cost_source: str | None
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    cost: float | None
    requests: int | None
    seconds: float | None


@dataclass
class Scenario:
    """What is kept of one scenario's episodes. A group's means weigh scenarios, so they change with all of these."""

    stored: int = 0
    tries: int = 0
    successes: int = 0
    total: int = 0
    lost: dict[str, int] = field(default_factory=dict)
    replaced: dict[str, Any] = field(default_factory=dict)  # by id, the `ending` cell and amounts of such an episode
    retries: dict[str, int] = field(default_factory=dict)  # how many continue from each id


@dataclass
class Totals:
    amounts: dict[Cell, list[int]] = field(default_factory=dict)
    examples: dict[Cell, list[Any]] = field(default_factory=dict)  # a number of episodes, and the least of their ids

    @classmethod
    def load(cls, document: list[Any]) -> Self:
        return cls(*({tuple(cell): value for cell, value in part} for part in document))

    def dump(self) -> list[Any]:
        return [list(self.amounts.items()), list(self.examples.items())]

    @property
    def episodes(self) -> int:
        return int(self.examples.get(ANY_EPISODE, [0])[0])

    def count(self, scenario: Scenario, changes: list[Change]) -> None:
        """Apply one scenario's changes, in the order in which they were made."""
        self._count_scenario(scenario, -1)
        for change in changes:
            if change.sign:
                self._count_episode(scenario, change)
        self._count_scenario(scenario, 1)

    def count_attempt(self, seed: int, attempt: Attempt, sign: int) -> None:
        cell = "band", band_number(seed), attempt.unfinished
        score, success = _fixed(attempt.score), _fixed(attempt.success)
        self._add(cell, sign, (1, attempt.graded > 0, seed, score, score**2, success, success**2))

    def _count_episode(self, scenario: Scenario, episode: Change) -> None:
        sign, score, success = episode.sign, episode.score, episode.success
        given, usage = _usage(_usage_of(episode))
        ending = "ending", episode.ending, success, episode.cost_source, episode.step_count > 0, *given
        amounts = 1, episode.step_count, episode.invalid_steps, *usage
        self._add(ending, sign, amounts)
        self._note(ANY_EPISODE, sign, episode.id)
        for name, value in episode.breakdown.items():
            self._add(("term", name, success), sign, (1, _fixed(value)))
        for error in episode.errors:
            self._note(("error", error, score is not None and not success), sign, episode.id)
        scenario.stored += sign
        scenario.successes += sign * success
        if score is not None:
            scenario.tries += sign
            scenario.total += sign * _fixed(score)
            for code, lost in (episode.losses or ({UNEXPLAINED: 1 - score} if score < 1 else {})).items():
                self._note(("cause", code), sign, episode.id)
                _add_to(scenario.lost, code, sign * _fixed(lost))
        if episode.is_trial and episode.parent:
            _add_to(scenario.retries, episode.parent, sign)
        if episode.is_trial and score is None and not episode.in_evaluation:
            if sign > 0:
                scenario.replaced[episode.id] = ending, amounts
            else:
                scenario.replaced.pop(episode.id, None)

    def _count_scenario(self, scenario: Scenario, sign: int) -> None:
        stored, tries = scenario.stored, scenario.tries
        for episode_id, (ending, amounts) in scenario.replaced.items():
            if episode_id in scenario.retries:
                stored -= 1
                self._add(tuple(ending), -sign, amounts)
                self._add(("retried", *ending[1:]), sign, amounts)
        if stored:
            mean = scenario.total // tries if tries else 0
            self._add(("outcome", stored, tries, scenario.successes), sign, (1, mean, mean * mean))
        for code, lost in scenario.lost.items():
            self._add(("lost", code), sign, (lost // tries,))

    def _add(self, cell: Cell, sign: int, amounts: Sequence[int]) -> None:
        held = list(map(add if sign > 0 else sub, self.amounts.get(cell) or [0] * len(amounts), amounts))
        self.amounts[cell] = held
        if not any(held):
            del self.amounts[cell]

    def _note(self, cell: Cell, sign: int, episode_id: str) -> None:
        held = self.examples.setdefault(cell, [0, None])
        held[0] += sign
        if not held[0]:
            del self.examples[cell]
        elif sign > 0 and (held[1] is None or episode_id < held[1]):
            held[1] = episode_id
        elif sign < 0 and episode_id == held[1]:
            held[1] = DELETED

    def sums(self, env: str) -> Sums:
        sums = Sums()
        for cell, amounts in self.amounts.items():
            match cell:
                case ("ending" | "retried" as kind, ending, success, cost_source, _, *given):
                    stored, steps, invalid, *usage = amounts
                    counts = {
                        name: (amount / _UNIT if name in _FRACTIONAL else amount // _UNIT) if is_given else None
                        for name, amount, is_given in zip(USAGE_COUNTS, usage, given, strict=True)
                    }
                    about = {"ending": ending, "success": success, "retried": kind == "retried"}
                    sums.endings.append(
                        Row(**about, stored=stored, steps=steps, invalid=invalid, cost_source=cost_source, **counts)
                    )
                case ("outcome", stored, tries, successes):
                    score = _sample(*amounts)
                    about = {"stored": stored, "tries": tries, "successes": successes}
                    sums.outcomes.append(Row(**about, scenarios=score.count, total=score.total, squares=score.squares))
                case ("term", name, success):
                    sums.terms.append(Row(name=name, success=success, grades=amounts[0], total=amounts[1] / _UNIT))
        for cell, (count, example) in self.examples.items():
            match cell:
                case ("cause", code):
                    [lost] = self.amounts.get(("lost", code), [0])
                    sums.causes.append(Row(key_env=env, code=code, episodes=count, lost=lost / _UNIT, example=example))
                case ("error", error, failed):
                    sums.errors.append(Row(error=error, failed=failed, episodes=count, example=example))
        return sums

    def errored(self) -> int:
        return sum(each[0] for cell, each in self.amounts.items() if cell[:2] in _ERRORED)

    def bands(self) -> Iterator[Band]:
        for cell, amounts in self.amounts.items():
            match cell, amounts:
                case ("band", number, unfinished), [count, graded, seed_total, *sums]:
                    score, success = _sample(count, *sums[:2]), _sample(count, *sums[2:])
                    yield Band(band_seeds(number), unfinished, graded, seed_total, score, success)


def _fixed(value: float | None) -> int:
    """A faulty grader's term may be no number. That counts as 0, because an error here would stop all folding."""
    if not (value and isfinite(value)):
        return 0
    return round(value * _UNIT) if abs(value) < 2**53 else int(value) * _UNIT  # a float product could overflow


def _sample(count: int, total: int, squares: int) -> Sample:
    return Sample(count, total / _UNIT, squares / _UNIT**2)


def _usage(counts: tuple[Any, ...]) -> tuple[Sequence[bool], Sequence[int]]:
    """Which counts are given, and their amounts."""
    if counts == _NO_USAGE:
        return _NONE_GIVEN, _NO_AMOUNTS
    return [each is not None for each in counts], list(map(_fixed, counts))


def _add_to(counts: dict[str, int], name: str, amount: int) -> None:
    counts[name] = counts.get(name, 0) + amount
    if not counts[name]:
        del counts[name]
