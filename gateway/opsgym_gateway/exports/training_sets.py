"""Stored episodes as the rows that TRL's SFT and DPO trainers read."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from opsgym.agents.messages import Transcript, part_of
from opsgym.api.episodes import EpisodeRecord
from opsgym.replay import env_for
from opsgym.types import Json

_SCENARIO = ("env", "task", "split", "seed", "rules")
PAIR_COLUMNS = (*_SCENARIO, "id", "ended_at", "step_count", "score", "parent", "parent_step")

Scored = tuple[float, str]  # an episode's score and id


def _transcript(record: EpisodeRecord, native_tools: bool) -> Transcript:
    return Transcript(env_for(record), record.first_observation, record.steps, native_tools)


def sft_rows(record: EpisodeRecord, native_tools: bool) -> Iterator[Json]:
    """One row for the episode, or in an environment with seats, one for each request that got a readable reply."""
    transcript = _transcript(record, native_tools)
    seats, source = transcript.env.seats(), {"episode": record.id}
    if record.steps and not seats:
        yield {"messages": transcript.chat(), **transcript.tools(), **source}
    for position, step in enumerate(record.steps):
        for view, seat in seats.items():
            if part_of(seat, step.action) is not None:
                messages = [*transcript.prompt(position, view), transcript.reply(position, view)]
                yield {"messages": messages, **transcript.tools(view), **source}


class PairFinder:
    """Finds the best and the worst episode from each starting point: a scenario, or a step that was forked."""

    def __init__(self) -> None:
        self._extremes: dict[tuple[Any, ...], tuple[Scored, Scored]] = {}
        self._scores: dict[str, float] = {}  # any episode may turn out to be a fork's parent

    def add(self, rows: Iterable[Any]) -> None:
        for row in rows:
            parent, step = (row.parent, row.parent_step or 0) if row.is_fork else (None, 0)
            if row.score is not None and row.step_count > step:
                self._scores[row.id] = row.score
                start = (parent, step, "/".join(str(getattr(row, name)) for name in _SCENARIO))
                members = [(row.score, row.id), *self._extremes.get(start, ())]
                self._extremes[start] = max(members), min(members)

    def pairs(self) -> Iterator[tuple[str, str]]:
        """The ids of the better and the worse episode, wherever their scores differ."""
        for (parent, *_), members in self._extremes.items():
            candidates = [*members, (self._scores[parent], parent)] if parent in self._scores else members
            if (best := max(candidates))[0] > (worst := min(candidates))[0]:
                yield best[1], worst[1]


def dpo_rows(ids: tuple[str, str], get: Callable[[str], EpisodeRecord | None], native_tools: bool) -> Iterator[Json]:
    """Each side holds only the turn at the first step where the episodes differ, since DPO's loss covers it all.

    There is no row if one episode merely stopped sooner, or if the better one's turn is invalid or unreadable.
    """
    better, worse = map(get, ids)
    if not (better and worse):
        return
    both = zip(better.steps, worse.steps, strict=False)
    position = next((index for index, (one, other) in enumerate(both) if one.action != other.action), None)
    if position is None:
        return
    chosen, rejected = (_transcript(each, native_tools) for each in (better, worse))
    seats, source = chosen.env.seats(), {"chosen_episode": better.id, "rejected_episode": worse.id}
    step = better.steps[position]
    views: list[str | None] = [view for view, seat in seats.items() if part_of(seat, step.action) is not None]
    if not seats and step.info["valid"]:
        views = [None]
    for view in views:
        good, bad = (each.reply(position, view) for each in (chosen, rejected))
        if good != bad:
            pair = {"prompt": chosen.prompt(position, view), "chosen": [good], "rejected": [bad]}
            yield {**pair, **chosen.tools(view), **source}
