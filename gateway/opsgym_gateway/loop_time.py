"""Shares a gateway's event loop between projects.

A request that computes for long, such as the start of a very large episode, holds up every other until it is done.
While several projects are active, each may hold the loop in that way for only a fifth of the time.
"""

import asyncio
import types
from collections.abc import Awaitable, Generator
from time import perf_counter
from typing import Any

_LONG_SECONDS = 0.003  # shorter stretches are ordinary play, and are not counted
_SHARE = 0.2
_ALLOWANCE_SECONDS = 0.5  # taken off each pause, so that an occasional long stretch causes none
_ACTIVE_SECONDS = 3


class LoopTime:
    def __init__(self) -> None:
        self._throttled_until: dict[str, float] = {}
        self._last: tuple[str | None, float] = None, 0  # the project that ran last, and when
        self._last_other = -float("inf")  # when any other project than that one last ran

    @types.coroutine
    def run(self, project: str, request: Awaitable[None]) -> Generator[Any, None, None]:
        """Await `request`, timing each stretch between two of its waits, and first pausing if it is over its share."""
        stretches = request.__await__()
        interruption: BaseException | None = None
        while True:
            try:
                while interruption is None and (pause := self._pause_for(project)) > 0:
                    yield from asyncio.sleep(pause).__await__()
            except BaseException as raised:  # a cancellation, which the request must see
                interruption = raised
            began = perf_counter()
            try:
                awaited = stretches.throw(interruption) if interruption else stretches.send(None)
            except StopIteration:
                return
            finally:
                self._ran(project, began)
            try:
                interruption = None
                yield awaited
            except BaseException as raised:
                interruption = raised

    def _pause_for(self, project: str) -> float:
        if (until := self._throttled_until.get(project)) is None:
            return 0
        if (remaining := until - perf_counter()) <= 0:
            del self._throttled_until[project]
        return remaining - _ALLOWANCE_SECONDS

    def _ran(self, project: str, began: float) -> None:
        now, (last, when) = perf_counter(), self._last
        if last != project:
            self._last_other = when if last else self._last_other
        self._last = project, now
        if now - began > _LONG_SECONDS and began - self._last_other < _ACTIVE_SECONDS:
            self._throttled_until[project] = max(self._throttled_until.get(project, 0), began) + (now - began) / _SHARE
