"""Reads an episode from Redis or SQL. One that the caller may not see is reported as unknown."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from opsgym.api.episodes import EpisodeMetadata, EpisodeRecord
from opsgym.errors import NotFound, Unavailable
from opsgym_gateway.auth import Caller
from opsgym_storage.batching import Batcher
from opsgym_storage.redis.episodes import LiveEpisodes, Snapshot
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.episodes import History

_CLOCK_SKEW_SECONDS = 5  # between the gateway that made an episode and this one
_PATIENCE_SECONDS = 2
_PAUSE_SECONDS = 5


class RollbackDetector:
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


class EpisodeReader:
    def __init__(self, live: LiveEpisodes, history: History, rollbacks: RollbackDetector) -> None:
        self._rollbacks = rollbacks
        self._live = live
        self._history = history

    async def find(self, episode_id: str) -> EpisodeRecord | None:
        """Redis first: an episode leaves it only once SQL has it, so this order has no gap."""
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
        """None unless it is in Redis."""
        snapshot = await self._live.load(episode_id)
        return await self.checked(snapshot) if snapshot and caller.sees(snapshot.origin) else None

    async def checked(self, snapshot: Snapshot) -> Snapshot | None:
        """None if it is only what a rollback of Redis has left of a stored episode."""
        if snapshot.checked_at == (connected_at := self._live.connected_at):
            return snapshot
        if (is_stored := await self._rollbacks.is_stored(snapshot.origin)) is None:
            return snapshot
        return None if is_stored else snapshot._replace(checked_at=connected_at)
