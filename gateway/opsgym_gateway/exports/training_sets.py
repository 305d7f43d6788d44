"""Stored episodes as the rows that TRL's SFT and DPO trainers read."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from opsgym.agents.messages import Transcript, part_of
from opsgym.api.episodes import EpisodeRecord
from opsgym.replay import env_for
from opsgym.types import Json

_SCENARIO = ("env", "task", "split", "seed", "rules")
PAIRING = (*_SCENARIO, "id", "ended_at", "step_count", "score", "parent", "parent_step")

Scored = tuple[float, str]  # an episode's score and id


def _transcript(record: EpisodeRecord, native_tools: bool) -> Transcript:
    return Transcript(env_for(record), record.first_observation, record.steps, native_tools)


def demonstrations(record: EpisodeRecord, native_tools: bool) -> Iterator[Json]:
    """A row for the episode, or where there are seats one for each request that got a readable reply."""
    script = _transcript(record, native_tools)
    seats, source = script.env.seats(), {"episode": record.id}
    if record.steps and not seats:
        yield {"messages": script.chat(), **script.tools(), **source}
    for played, step in enumerate(record.steps):
        for view, seat in seats.items():
            if part_of(seat, step.action) is not None:
                messages = [*script.prompt(played, view), script.reply(played, view)]
                yield {"messages": messages, **script.tools(view), **source}


class Rivals:
    """The best and the worst episode from each starting point: a scenario, or a step that was forked."""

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
            rivals = [*members, (self._scores[parent], parent)] if parent in self._scores else members
            if (best := max(rivals))[0] > (worst := min(rivals))[0]:
                yield best[1], worst[1]


def preferences(ids: tuple[str, str], get: Callable[[str], EpisodeRecord | None], native_tools: bool) -> Iterator[Json]:
    """Each side is the agent's one turn at the first step where they differ, since DPO's loss covers all of a side.

    There is no row if one episode merely stopped sooner, or if the better one's turn is not worth learning.
    """
    better, worse = map(get, ids)
    if not (better and worse):
        return
    both = zip(better.steps, worse.steps, strict=False)
    played = next((index for index, (one, other) in enumerate(both) if one.action != other.action), None)
    if played is None:
        return
    chosen, rejected = (_transcript(each, native_tools) for each in (better, worse))
    seats, source = chosen.env.seats(), {"chosen_episode": better.id, "rejected_episode": worse.id}
    step = better.steps[played]
    views: list[str | None] = [view for view, seat in seats.items() if part_of(seat, step.action) is not None]
    if not seats and step.info["valid"]:
        views = [None]
    for view in views:
        good, bad = (each.reply(played, view) for each in (chosen, rejected))
        if good != bad:
            yield {
                "prompt": chosen.prompt(played, view),
                "chosen": [good],
                "rejected": [bad],
                **chosen.tools(view),
                **source,
            }
