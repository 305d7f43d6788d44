"""Episodes in Redis, from their creation until the archiver has stored them.

An episode is one hash: `token` (random for each commit), `origin` (its metadata), `first` (its first observation),
`head` (its progress and state) and a field for each step number. These are JSON, and the steps, which
are most of the size, are compressed with LZ4. The scripts add `format`, `project`, `bytes` (what it is charged against
its project's share of memory) and `outages` (how many there had been when it was last written).
"""

import asyncio
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, starmap
from typing import Any, NamedTuple

import lz4.block
from pydantic_core import from_json, to_json

from opsgym.api.episodes import EpisodeMetadata, EpisodeRecord, Step
from opsgym.episode import Episode
from opsgym.errors import Busy, TooLarge
from opsgym.replay import env_for
from opsgym.types import Json, Progress
from opsgym_storage.redis import memory, records
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.project_limit import ProjectLimit
from opsgym_storage.redis.shards import Shard, idempotency_key
from opsgym_storage.steps import compact_step

_IDEMPOTENCY_SECONDS = 3600
_MAX_FORKED_BYTES = 64 << 20


class Snapshot(NamedTuple):
    """An episode as of one commit. A loaded `state` stays JSON, so that episodes of older versions still load."""

    metadata: EpisodeMetadata
    progress: Progress
    state: Any
    lease: int | None
    token: str
    steps_size: int  # as JSON that a reader gets, so before compaction and compression
    size: int = 0  # of its `head` field, known once that is written
    checked_at: float = 0  # the connection's `connected_at` when this was last checked for a rollback

    def restore(self) -> Episode:
        env = env_for(self.metadata)
        return Episode(env, env.state_type.model_validate(self.state), self.progress)


@dataclass(frozen=True, slots=True)
class InitialEpisode:
    """What new episodes begin with. A fork has its parent's steps."""

    episode: Episode
    first_observation: Json
    steps: Sequence[Step] = ()
    lease: int | None = None


class LiveEpisodes:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._limit = ProjectLimit(redis)
        self.shards = redis.shards

    @property
    def connected_at(self) -> float:
        return self._redis.connected_at

    async def next_seed(self, project: str, sequence: str) -> int:
        """The next seed of a named sequence, which starts at 0."""
        return int(await self._redis.run("HINCRBY", f"opsgym:seeds:{project}", sequence, 1)) - 1

    async def created_under(self, project: str, key: str) -> list[str]:
        """The ids of the episodes that were created under an idempotency key."""
        name = idempotency_key(project, key)
        return str((await self._redis.run("GET", self._redis.shard(name).tagged(name)) or b"").decode()).split()

    async def create(
        self, batch: list[EpisodeMetadata], initial: InitialEpisode, *, limit: int, key: str | None
    ) -> Snapshot | list[str]:
        """Create one episode for each of `batch`, and return the first. If the key or id is taken, return its ids.

        With a key or several episodes, the ids must come from `shards.new_ids`.
        """
        episode, project = initial.episode, batch[0].project
        token, steps = secrets.token_hex(8), [to_json(step) for step in initial.steps]
        snapshot = Snapshot(batch[0], episode.progress, episode.state, initial.lease, token, sum(map(len, steps)))
        head = _head(snapshot)
        shared = {"token": token, "first": to_json(initial.first_observation), "head": head}
        observations = [initial.first_observation, *(step.observation for step in initial.steps)]
        for number, step in enumerate(steps, 1):
            stored = compact_step(episode.env, number, step, observations[number - 1].copy)
            shared[str(number)] = lz4.block.compress(stored)
        pairs, size = [(each.id, to_json(each)) for each in batch], sum(map(len, shared.values()))
        if len(batch) > 1 and len(batch) * size > _MAX_FORKED_BYTES:
            raise TooLarge(
                "forks_too_large", f"Those forks would take over {_MAX_FORKED_BYTES:,} bytes. Ask for fewer."
            )
        shard = self._redis.shard(batch[0].id)
        remembered = shard.tagged(idempotency_key(project, key or ""))
        keys = [shard.live, shard.project(project), remembered, shard.clock, shard.use]
        async with self._limit.places(project, len(batch), limit) as has_places:
            found = await self._redis.script(  # even with no places, since a retry gets its earlier ids
                "create",
                [*keys, *(shard.episode(each.id) for each in batch)],
                *(project, limit if has_places else 0, _IDEMPOTENCY_SECONDS if key else 0),
                size + len(pairs[0][1]) + memory.EPISODE_OVERHEAD,
                memory.EXPIRING_KEY * (bool(key) + bool(batch[0].label)),
                *(shard.room, len(batch)),
                *chain.from_iterable(pairs),
                *chain.from_iterable(shared.items()),
            )
        if found == -1:
            raise memory.over_share()
        if found == 0:
            detail = f"A project may have {limit:,} live episodes (max_live_episodes). End some, or wait."
            raise Busy("too_many_episodes", detail)
        if found == 1:
            return snapshot._replace(size=len(head), checked_at=self.connected_at)
        return str(found.decode()).split()

    async def load(self, episode_id: str) -> Snapshot | None:
        fields = ("format", "token", "origin", "head")
        stored_format, token, metadata, head = await self._redis.run("HMGET", self._key(episode_id), *fields)
        records.check_format(stored_format)
        if token is None:
            return None
        now = from_json(head)
        parsed = EpisodeMetadata.model_validate_json(metadata), Progress.model_validate(now["progress"])
        return Snapshot(*parsed, now["state"], now["lease"], token.decode(), now["steps_size"])

    async def commit(self, changed: Snapshot, step: bytes | None = None) -> Snapshot | None:
        """Store a changed snapshot with its encoded step. None if the token that it was read with is stale."""
        episode_id, project = changed.metadata.id, changed.metadata.project
        token, head, shard = secrets.token_hex(8), _head(changed), self._redis.shard(episode_id)
        written = await self._redis.script(
            "commit",
            [shard.episode(episode_id), shard.live, shard.project(project), shard.outbox, shard.clock, shard.use],
            *(episode_id, project, changed.token, token, head),
            *(changed.progress.step_count, lz4.block.compress(step) if step else "", int(changed.progress.done)),
            *(changed.steps_size, shard.room),
        )
        if written == -1:
            raise memory.over_share()
        return changed._replace(token=token, size=len(head)) if written else None

    async def remove(self, episode_ids: list[str]) -> None:
        """Remove episodes that SQL holds."""

        async def remove_from(shard: Shard, ids: list[str]) -> None:
            keys = [shard.live, shard.set_aside, shard.use, *map(shard.episode, ids)]
            await self._redis.script("remove", keys, *ids, shard.project(""))

        await asyncio.gather(*starmap(remove_from, self._redis.by_shard(episode_ids).items()))

    async def record(self, episode_id: str) -> EpisodeRecord | None:
        fields = await self._redis.run("HGETALL", self._key(episode_id))
        return records.read_record(fields) if fields else None

    async def hashes(self, episode_ids: Iterable[str]) -> list[records.Fields]:
        """The hashes of those episodes that Redis holds."""
        found = await asyncio.gather(*(self._redis.run("HGETALL", self._key(each)) for each in episode_ids))
        return list(filter(None, found))

    async def refresh_room(self) -> None:
        await memory.refresh(self._redis)

    async def heartbeat(self, hold: float, shortest_outage: float) -> None:
        """Run the idle clock for `hold` seconds more. A stop of `shortest_outage` or more counts as an outage."""
        keys = ([each.clock, each.live, each.outbox, each.set_aside, each.use] for each in self.shards)
        await asyncio.gather(*(self._redis.script("heartbeat", each, hold, shortest_outage) for each in keys))

    async def idle(self, shard: Shard, seconds: float, skip: int, count: int) -> list[str]:
        """The ids of unfinished episodes that have not been written for this many seconds of uptime."""
        found = await self._redis.script("idle", [shard.live, shard.clock], seconds, skip, count)
        return [each.decode() for each in found]

    async def set_idle(self, episode_id: str, seconds: float, *, is_cut_off: bool = False) -> None:
        """Set how long an episode has been idle. Its next step resets that."""
        shard = self._redis.shard(episode_id)
        keys = [shard.episode(episode_id), shard.live, shard.clock]
        await self._redis.script("touch", keys, episode_id, seconds, int(is_cut_off))

    async def was_cut_off(self, episode_id: str) -> bool:
        """Whether the server has been down, or has closed the client's socket, since the episode's last write."""
        keys = self._key(episode_id), self._redis.shard(episode_id).clock
        then, now = await asyncio.gather(*(self._redis.run("HGET", each, "outages") for each in keys))
        return int(then or 0) < int(now or 0)

    def _key(self, episode_id: str) -> str:
        return self._redis.shard(episode_id).episode(episode_id)


def _head(snapshot: Snapshot) -> bytes:
    ended_at = datetime.now(UTC) if snapshot.progress.done else None
    fields = {"progress": snapshot.progress, "state": snapshot.state, "lease": snapshot.lease}
    return to_json(fields | {"steps_size": snapshot.steps_size, "ended_at": ended_at})
