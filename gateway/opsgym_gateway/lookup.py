"""Finds an episode wherever it is. One that the caller may not see is as good as unknown."""

import asyncio

from opsgym.api.episodes import EpisodeRecord
from opsgym.errors import NotFound
from opsgym_gateway.caller import Caller
from opsgym_gateway.rollbacks import Rollbacks
from opsgym_storage.redis.episodes import LiveEpisodes, Snapshot
from opsgym_storage.sql.episodes import History


class Lookup:
    def __init__(self, live: LiveEpisodes, history: History, rollbacks: Rollbacks) -> None:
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
