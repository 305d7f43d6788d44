"""Finds an episode wherever it is."""

import asyncio

from opsgym.errors import NotFound
from opsgym.wire.episodes import EpisodeRecord
from opsgym_storage.history import History
from opsgym_storage.live import LiveEpisodes


class Lookup:
    def __init__(self, live: LiveEpisodes, history: History) -> None:
        self._live = live
        self._history = history

    async def find(self, episode_id: str) -> EpisodeRecord | None:
        """Redis first: an episode leaves it only once SQL has it, so this order has no gap."""
        if not episode_id.isalnum():
            return None
        return await self._live.record(episode_id) or await asyncio.to_thread(self._history.get, episode_id)

    async def get(self, episode_id: str) -> EpisodeRecord:
        if record := await self.find(episode_id):
            return record
        raise NotFound("unknown_episode", f"There is no episode {episode_id[:80]!r}. POST /v1/episodes starts one.")
