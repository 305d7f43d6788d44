"""The episodes that this gateway last wrote. A copy saves a read, and the write token catches one that is stale."""

from collections import OrderedDict

from opsgym.episode import Episode
from opsgym_gateway.auth import Caller
from opsgym_storage.redis.episodes import Snapshot

Copy = tuple[Snapshot, Episode]

# Sizes are of a state as JSON. In memory it takes about eight times that.
_ROOM = 40 << 20
_LEAST = 2 << 10  # a tiny state still has its origin and rules beside it


class EpisodeCache:
    """When there is no room, the one that has waited longest goes."""

    def __init__(self, room: int = _ROOM) -> None:
        self._room = room
        self._cache = OrderedDict[str, Copy]()

    def keep(self, snapshot: Snapshot, episode: Episode) -> None:
        self.drop(snapshot.origin.id)
        if not episode.progress.done:
            self._cache[snapshot.origin.id] = snapshot, episode
            self._room -= max(snapshot.size, _LEAST)
            while self._room < 0:
                self.drop(next(iter(self._cache)))

    def get(self, caller: Caller, episode_id: str) -> Copy | None:
        copy = self._cache.get(episode_id)
        return copy if copy and caller.sees(copy[0].origin) else None

    def drop(self, episode_id: str) -> None:
        if copy := self._cache.pop(episode_id, None):
            self._room += max(copy[0].size, _LEAST)
