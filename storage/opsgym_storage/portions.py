"""Divides episodes by their size, so that many large ones are never in memory together."""

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

PORTION_BYTES = 8 << 20


class _Sized(Protocol):
    @property
    def steps_size(self) -> int: ...


SizedT = TypeVar("SizedT", bound=_Sized)


def portions(episodes: Iterable[SizedT], most: int) -> Iterator[list[SizedT]]:
    """In order, and `most` at a time at most. An episode that is larger than a portion goes alone."""
    portion: list[SizedT] = []
    room = PORTION_BYTES
    for episode in episodes:
        if portion and (episode.steps_size > room or len(portion) == most):
            yield portion
            portion, room = [], PORTION_BYTES
        portion.append(episode)
        room -= episode.steps_size
    if portion:
        yield portion
