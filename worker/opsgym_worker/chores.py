"""Runs periodic jobs on a thread of their own, and keeps them going through outages."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from opsgym.background import Background
from opsgym.errors import OpsgymError

logger = logging.getLogger(__name__)

_AFTER_FAILURE_SECONDS = 1


class Chores(Background):
    def __init__(self) -> None:
        super().__init__("chores")
        self._jobs: list[asyncio.Task[None]] = []

    def every(self, seconds: float, name: str, job: Callable[[], Awaitable[object]]) -> None:
        self.loop.call_soon_threadsafe(lambda: self._jobs.append(self.loop.create_task(_repeat(seconds, name, job))))

    def finish(self, last: Callable[[], Awaitable[None]]) -> None:
        """Stop the jobs, then run `last` and wait for it."""

        async def wind_down() -> None:
            for job in self._jobs:
                job.cancel()
            await asyncio.gather(*self._jobs, return_exceptions=True)
            await last()

        self.once(wind_down())


async def _repeat(seconds: float, name: str, job: Callable[[], Awaitable[object]]) -> None:
    failing = False
    while True:
        try:
            await job()
        except Exception as error:
            if not failing:  # once for each outage, not once a second
                logger.warning("The %s is held up: %s", name, error, exc_info=not isinstance(error, OpsgymError))
            failing = True
        else:
            if failing:
                logger.warning("The %s is running again", name)
            failing = False
        await asyncio.sleep(_AFTER_FAILURE_SECONDS if failing else seconds)
