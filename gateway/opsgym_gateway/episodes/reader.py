"""Reads an episode from Redis or SQL. One that the caller may not see is reported as unknown."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from opsgym.api.episodes import EpisodeMetadata, EpisodeRecord
from opsgym.errors import NotFound, Unavailable
from opsgym_gateway.auth import Caller
from opsgym_storage.batching import Batcher
from opsgym_storage.redis.episodes import LiveEpisodes
from opsgym_storage.redis.snapshots import Snapshot
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.episodes import History

_CLOCK_SKEW_SECONDS = 5  # between the gateway that made an episode and this one
_QUERY_TIMEOUT_SECONDS = 2
_PAUSE_SECONDS = 5


class RollbackDetector:
    """Finds finished episodes that reappear as live after Redis has gone back to older data.

    Such a rollback restarts or replaces Redis, so only an episode that is older than the connection needs checking.
    """

    def __init__(self, live: LiveEpisodes, archive: Archive) -> None:
        self._live = live
        self._archive = archive
        self._queries = Batcher(self._query)
        self._thread = ThreadPoolExecutor(1, "rollbacks")  # not shared, so that slow history queries cannot delay steps
        self._paused_until = 0.0

    async def is_stored(self, metadata: EpisodeMetadata) -> bool | None:
        """Whether SQL has the episode, which is then removed from Redis. None if SQL does not answer."""
        if metadata.created_at.timestamp() > self._live.connected_at + _CLOCK_SKEW_SECONDS:
            return False
        if is_stored := await self._queries.submit(metadata.id):
            with suppress(Unavailable):
                await self._live.remove([metadata.id])
        return is_stored

    async def _query(self, episode_ids: list[str]) -> list[bool | None]:
        if time.monotonic() >= self._paused_until:
            query = asyncio.get_running_loop().run_in_executor(self._thread, self._archive.holds, episode_ids)
            try:
                stored = await asyncio.wait_for(query, _QUERY_TIMEOUT_SECONDS)
                return [each in stored for each in episode_ids]
            except TimeoutError:
                self._paused_until = time.monotonic() + _PAUSE_SECONDS
            except Unavailable:
                pass
        return [None] * len(episode_ids)


class EpisodeReader:
    def __init__(self, live: LiveEpisodes, history: History, rollbacks: RollbackDetector) -> None:
        self._rollbacks = rollbacks
        self._live = live
        self._history = history

    async def find(self, episode_id: str) -> EpisodeRecord | None:
        """Reads Redis first. An episode leaves Redis only after SQL has it, so this order cannot miss one."""
        if not episode_id.isalnum():
            return None
        if (record := await self._live.record(episode_id)) and not await self._rollbacks.is_stored(record):
            return record
        return await asyncio.to_thread(self._history.get, episode_id)

    async def get(self, caller: Caller, episode_id: str) -> EpisodeRecord:
        if (record := await self.find(episode_id)) and caller.sees(record):
            return record
        kind = f"{caller.env} episode" if caller.env else "episode"
        raise NotFound.by_id("unknown_episode", kind, episode_id)

    async def snapshot(self, caller: Caller, episode_id: str) -> Snapshot | None:
        """The episode's latest commit, or None if it is not in Redis."""
        snapshot = await self._live.load(episode_id)
        return await self.checked(snapshot) if snapshot and caller.sees(snapshot.metadata) else None

    async def checked(self, snapshot: Snapshot) -> Snapshot | None:
        """The snapshot, or None if SQL has the episode and a rollback of Redis has brought back this old copy."""
        if snapshot.checked_at == (connected_at := self._live.connected_at):
            return snapshot
        if (is_stored := await self._rollbacks.is_stored(snapshot.metadata)) is None:
            return snapshot
        return None if is_stored else snapshot._replace(checked_at=connected_at)
