"""Stored episodes as the rows that TRL's SFT and DPO trainers read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from opsgym.agents.transcript import Transcript, part_of
from opsgym.replay import rules_of
from opsgym.types import Json
from opsgym.wire.episodes import EpisodeRecord

_SCENARIO = ("env", "task", "split", "seed", "rules")
PAIRING = (*_SCENARIO, "id", "ended_at", "step_count", "score", "parent", "parent_step")


def _transcript(record: EpisodeRecord, native_tools: bool) -> Transcript:
    return Transcript(rules_of(record), record.first_observation, record.steps, native_tools)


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


def pairs(rows: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """The ids of the best and the worst episode from each starting point: a scenario, or a step that was forked."""
    groups: dict[tuple[Any, ...], list[tuple[float, str]]] = defaultdict(list)
    graded = {}
    for row in rows:
        if row.score is not None and row.step_count > (row.parent_step or 0):
            graded[row.id] = (row.score, row.id)
            start = (*(getattr(row, name) for name in _SCENARIO), row.parent, row.parent_step)
            groups[start].append(graded[row.id])
    for (*_, parent, _), members in groups.items():
        rivals = [*members, graded[parent]] if parent in graded else members
        if (best := max(rivals))[0] > (worst := min(rivals))[0]:
            yield best[1], worst[1]


def preferences(ids: tuple[str, str], get: Callable[[str], EpisodeRecord | None], native_tools: bool) -> Iterator[Json]:
    """The two sides from the first step at which they differ. There is none if one merely stopped sooner."""
    better, worse = map(get, ids)
    if not (better and worse):
        return
    both = zip(better.steps, worse.steps, strict=False)
    played = next((index for index, (one, other) in enumerate(both) if one.action != other.action), None)
    if played is None:
        return
    chosen, rejected = (_transcript(each, native_tools) for each in (better, worse))
    seats, source = chosen.env.seats(), {"chosen_episode": better.id, "rejected_episode": worse.id}
    views: list[str | None] = [*seats] or [None]
    for view in views:
        prompt = chosen.prompt(played, view)
        sides = [[each.reply(played, view)] if view else each.chat()[len(prompt) :] for each in (chosen, rejected)]
        if sides[0] != sides[1]:
            yield {"prompt": prompt, "chosen": sides[0], "rejected": sides[1], **chosen.tools(view), **source}
