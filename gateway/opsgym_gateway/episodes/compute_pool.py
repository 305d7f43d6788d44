"""Runs slow grading and replays off the event loop, and limits how much of that work one project can start."""

import asyncio
from collections import defaultdict

from opsgym import replay
from opsgym.api.episodes import EpisodeRecord
from opsgym.episode import Episode
from opsgym.grading_pool import GradingPool
from opsgym.types import Ending, Json

_SHORT_REPLAY = 10  # steps. Sending a shorter episode to another process would cost more than replaying it


class ComputePool:
    """A project can use all but one of the processes at a time, so that it cannot make another project wait."""

    def __init__(self, processes: int) -> None:
        self._pool = GradingPool(processes + 1)
        self._slots = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(processes))

    def close(self) -> None:
        self._pool.close()

    def slot_for(self, project: str) -> asyncio.Semaphore:
        return self._slots[project]

    async def end(self, project: str, episode: Episode, ending: Ending, error: str | None = None) -> Episode:
        if not episode.env.slow_grade:
            return episode.end(ending, error)
        async with self.slot_for(project):
            return await self._pool.end(episode, ending, error)

    async def solution(self, record: EpisodeRecord) -> Json | None:
        """`record` must be of a finished episode."""
        env = replay.env_for(record)
        async with self.slot_for(record.project):
            return await self._pool.run(env.solution, env.state_type.model_validate(record.state))

    async def rebuild(self, record: EpisodeRecord, steps: int) -> Episode:
        """The caller must hold `slot_for` its project."""
        if steps <= _SHORT_REPLAY:
            return await asyncio.to_thread(replay.rebuild, record, steps)  # a replay runs tools, and one may be slow
        return await self._pool.run(replay.rebuild, record, steps)
