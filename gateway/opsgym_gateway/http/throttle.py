"""Limits how long one project's requests can block the event loop."""

import asyncio
import types
from collections.abc import Awaitable, Generator
from time import perf_counter
from typing import Any

LONG_SECONDS = 0.003  # shorter slices are normal, and are not counted
_SHARE = 0.2
_ALLOWANCE_SECONDS = 0.5  # subtracted from each pause, so that an occasional long slice causes none
_ACTIVE_SECONDS = 3


class LoopThrottle:
    """A request that computes for long, such as the start of a very large episode, blocks the event loop.

    While several projects are active, each may block it for only a fifth of the time.
    """

    def __init__(self) -> None:
        self._throttled_until: dict[str, float] = {}
        self._last: tuple[str | None, float] = None, 0  # the project that ran last, and when
        self._last_other = -float("inf")  # when a different project last ran

    @types.coroutine
    def run(self, project: str, request: Awaitable[None]) -> Generator[Any, None, None]:
        """Await `request`, timing each slice that it runs without yielding. A project over its share waits first."""
        slices = request.__await__()
        interruption: BaseException | None = None
        while True:
            try:
                while interruption is None and (pause := self.pause_for(project)) > 0:
                    yield from asyncio.sleep(pause).__await__()
            except BaseException as raised:  # a cancellation, which the request must see
                interruption = raised
            began = perf_counter()
            try:
                awaited = slices.throw(interruption) if interruption else slices.send(None)
            except StopIteration:
                return
            finally:
                self.record_slice(project, began)
            try:
                interruption = None
                yield awaited
            except BaseException as raised:
                interruption = raised

    def pause_for(self, project: str) -> float:
        if (until := self._throttled_until.get(project)) is None:
            return 0
        if (remaining := until - perf_counter()) <= 0:
            del self._throttled_until[project]
        return remaining - _ALLOWANCE_SECONDS

    def record_slice(self, project: str, began: float) -> None:
        now, (last, when) = perf_counter(), self._last
        if last != project:
            self._last_other = when if last else self._last_other
        self._last = project, now
        if now - began > LONG_SECONDS and began - self._last_other < _ACTIVE_SECONDS:
            self._throttled_until[project] = max(self._throttled_until.get(project, 0), began) + (now - began) / _SHARE
