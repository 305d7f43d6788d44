"""Shares out the costly work of grading and replaying between projects, and keeps it off the event loop."""

import asyncio
from collections import defaultdict

from opsgym import replay
from opsgym.api.episodes import EpisodeRecord
from opsgym.episode import Episode
from opsgym.grading_pool import GradingPool
from opsgym.types import Ending

_SHORT_REPLAY = 10  # steps. Sending so few to another process would cost more than playing them


class ComputePool:
    """A project can use all but one of the processes at a time, so that another never waits behind its work."""

    def __init__(self, processes: int) -> None:
        self._grader = GradingPool(processes + 1)
        self._slots = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(processes))

    def close(self) -> None:
        self._grader.close()

    def slot_for(self, project: str) -> asyncio.Semaphore:
        return self._slots[project]

    async def end(self, project: str, episode: Episode, ending: Ending, error: str | None = None) -> Episode:
        if not episode.env.slow_grade:
            return episode.end(ending, error)
        async with self.slot_for(project):
            return await self._grader.end(episode, ending, error)

    async def rebuild(self, record: EpisodeRecord, steps: int) -> Episode:
        """The caller must hold `slot_for` its project."""
        if steps <= _SHORT_REPLAY:
            return await asyncio.to_thread(replay.rebuild, record, steps)  # a replay runs tools, and one may be slow
        return await self._grader.run(replay.rebuild, record, steps)
