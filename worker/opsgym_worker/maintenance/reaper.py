"""Ends idle episodes, so that they are graded and stored, and stop counting against their project's limit."""

import asyncio
import logging
import math
from contextlib import suppress
from dataclasses import replace

from opsgym.episode import errored
from opsgym.errors import Unavailable
from opsgym.grading_pool import GradingPool
from opsgym.types import ErrorCode
from opsgym_storage.redis.episodes import LiveEpisodes
from opsgym_storage.redis.records import is_outage
from opsgym_storage.redis.shards import Shard
from opsgym_storage.redis.snapshots import Snapshot
from opsgym_storage.sql.evaluations import Evaluations

logger = logging.getLogger(__name__)

_BATCH = 500


class Reaper:
    def __init__(self, live: LiveEpisodes, evaluations: Evaluations, grader: GradingPool) -> None:
        self._live = live
        self._evaluations = evaluations
        self._grader = grader

    async def end_idle(self, seconds: float) -> None:
        """A trial's episode is left alone while its evaluation runs. After that it ends as errored."""
        passes = (self._end_idle_in(shard, seconds) for shard in self._live.shards)
        for failure in filter(None, await asyncio.gather(*passes, return_exceptions=True)):
            raise failure  # only now, so that a shard that is down holds back no other

    async def _end_idle_in(self, shard: Shard, seconds: float) -> None:
        skipped, batch = 0, math.ceil(_BATCH / len(self._live.shards))
        while ids := await self._live.idle(shard, seconds, skipped, batch):
            snapshots = await asyncio.gather(*map(self._load, ids))
            # A step before this second check removes its episode from the list. A later step makes the commit fail.
            still_idle = set(await self._live.idle(shard, seconds, skipped, batch))
            due = [each for each in snapshots if each and each.metadata.id in still_idle]
            ended = await asyncio.gather(*map(self._end, due))
            skipped += len(ids) - sum(ended)

    async def end_trials(self, episode_ids: list[str]) -> None:
        """End these trials now, unless their evaluation is running."""
        snapshots = await asyncio.gather(*map(self._load, episode_ids))
        await asyncio.gather(*(self._end(each) for each in snapshots if each and not each.progress.done))

    async def _load(self, episode_id: str) -> Snapshot | None:
        """Skips an unreadable episode. The longest idle come first, so it would otherwise stop every pass."""
        try:
            return await self._live.load(episode_id)
        except Exception as error:
            if is_outage(error):
                raise
            logger.warning("Episode %s cannot be read, so it cannot be ended: %r", episode_id, error)
            with suppress(Unavailable):  # move it to the end of the list, unless Redis is full
                await self._live.set_idle(episode_id, 0)
            return None

    async def _end(self, snapshot: Snapshot) -> bool:
        if snapshot.metadata.evaluation and await self._is_active(snapshot.metadata.evaluation):
            return False
        return await self._live.commit(await self._ended(snapshot)) is not None

    async def _is_active(self, evaluation: str) -> bool:
        try:
            return await asyncio.to_thread(self._evaluations.is_active, evaluation)
        except Unavailable:  # skip this trial for now, and go on with the episodes that need no SQL
            return True

    async def _ended(self, snapshot: Snapshot) -> Snapshot:
        fault = await self._fault(snapshot)
        try:
            episode = snapshot.restore()
        except Exception as error:  # its environment may be missing, broken or of another version here
            code, detail = fault or ("grader", f"The grader failed once it was abandoned: {error}")
            if snapshot.later_steps:
                detail += f" Its last steps cannot be replayed, so its state is that after step {snapshot.state_step}."
            return snapshot._replace(progress=errored(snapshot.progress, code, detail))
        if fault:
            return snapshot.at(replace(episode, progress=errored(episode.progress, *fault)))
        return snapshot.at(await self._grader.end(episode, "abandoned"))

    async def _fault(self, snapshot: Snapshot) -> tuple[ErrorCode, str] | None:
        """Why the episode is idle, if that is not its agent's fault."""
        if snapshot.metadata.evaluation:
            return "stopped", "Its evaluation stopped before this trial finished."
        if await self._live.was_cut_off(snapshot.metadata.id):
            return "server", "The server stopped during this episode, and nobody went on with it."
        return None
