"""Ends idle episodes, so that they are graded and stored, and stop counting against their project's limit."""

import asyncio
import logging
import math
from contextlib import suppress

from opsgym.episode import errored
from opsgym.errors import OpsgymError, Unavailable
from opsgym.grading_pool import GradingPool
from opsgym.types import Progress
from opsgym_storage.redis.episodes import LiveEpisodes, Snapshot
from opsgym_storage.redis.records import is_outage
from opsgym_storage.redis.shards import Shard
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
        return await self._live.commit(snapshot._replace(progress=await self._final(snapshot))) is not None

    async def _is_active(self, evaluation: str) -> bool:
        try:
            return await asyncio.to_thread(self._evaluations.is_active, evaluation)
        except Unavailable:  # skip this trial for now, and go on with the episodes that need no SQL
            return True

    async def _final(self, snapshot: Snapshot) -> Progress:
        if snapshot.metadata.evaluation:
            return errored(snapshot.progress, "stopped", "Its evaluation stopped before this trial finished.")
        if await self._live.was_cut_off(snapshot.metadata.id):
            detail = "The server stopped during this episode, and nobody went on with it."
            return errored(snapshot.progress, "server", detail)
        try:
            episode = snapshot.restore()
        except (OpsgymError, ValueError) as error:
            return errored(snapshot.progress, "grader", f"The grader failed once it was abandoned: {error}")
        return (await self._grader.end(episode, "abandoned")).progress
