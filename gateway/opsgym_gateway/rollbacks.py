"""Finds episodes that a rollback of Redis has brought back. Once SQL holds an episode, that is its final form."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from opsgym.api.episodes import EpisodeMetadata
from opsgym.errors import Unavailable
from opsgym_storage.batching import Batcher
from opsgym_storage.redis.episodes import LiveEpisodes
from opsgym_storage.sql.archive import Archive

_CLOCK_SKEW_SECONDS = 5  # between the gateway that made an episode and this one
_PATIENCE_SECONDS = 2
_PAUSE_SECONDS = 5


class Rollbacks:
    """A rollback restarts or replaces Redis, so only an episode that is older than the connection needs checking."""

    def __init__(self, live: LiveEpisodes, archive: Archive) -> None:
        self._live = live
        self._archive = archive
        self._questions = Batcher(self._ask)
        self._thread = ThreadPoolExecutor(1, "rollbacks")  # its own, so that slow queries cannot hold up play
        self._paused_until = 0.0

    async def is_stored(self, origin: EpisodeMetadata) -> bool | None:
        """If it is, the copy in Redis is removed. None if SQL cannot say, in which case play goes on."""
        if origin.created_at.timestamp() > self._live.connected_at + _CLOCK_SKEW_SECONDS:
            return False
        if is_stored := await self._questions.submit(origin.id):
            with suppress(Unavailable):
                await self._live.remove([origin.id])
        return is_stored

    async def _ask(self, episode_ids: list[str]) -> list[bool | None]:
        if time.monotonic() >= self._paused_until:
            question = asyncio.get_running_loop().run_in_executor(self._thread, self._archive.holds, episode_ids)
            try:
                stored = await asyncio.wait_for(question, _PATIENCE_SECONDS)
                return [each in stored for each in episode_ids]
            except TimeoutError:
                self._paused_until = time.monotonic() + _PAUSE_SECONDS
            except Unavailable:
                pass
        return [None] * len(episode_ids)
