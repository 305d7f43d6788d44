"""The episodes that this gateway last wrote. An entry saves a Redis read, and a commit detects a stale one."""

from collections import OrderedDict

from opsgym.episode import Episode
from opsgym_gateway.auth import Caller
from opsgym_storage.redis.snapshots import Snapshot

Entry = tuple[Snapshot, Episode]

# Sizes are of a state as JSON. In memory it takes about eight times that.
_CAPACITY_BYTES = 40 << 20
_MIN_ENTRY_BYTES = 2 << 10  # even a tiny state is kept with its metadata and environment


class EpisodeCache:
    """When the cache is full, it evicts the episode that was written longest ago."""

    def __init__(self, capacity: int = _CAPACITY_BYTES) -> None:
        self._free_bytes = capacity
        self._entries = OrderedDict[str, Entry]()

    def keep(self, snapshot: Snapshot, episode: Episode) -> None:
        self.drop(snapshot.metadata.id)
        if not episode.progress.done:
            self._entries[snapshot.metadata.id] = snapshot, episode
            self._free_bytes -= max(snapshot.size, _MIN_ENTRY_BYTES)
            while self._free_bytes < 0:
                self.drop(next(iter(self._entries)))

    def get(self, caller: Caller, episode_id: str) -> Entry | None:
        entry = self._entries.get(episode_id)
        return entry if entry and caller.sees(entry[0].metadata) else None

    def drop(self, episode_id: str) -> None:
        if entry := self._entries.pop(episode_id, None):
            self._free_bytes += max(entry[0].size, _MIN_ENTRY_BYTES)
