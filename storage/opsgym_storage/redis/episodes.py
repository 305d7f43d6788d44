"""Episodes in Redis, from their creation until the archiver has stored them.

An episode is one hash: `token` (new with each commit), `origin` (its metadata), `first` (its first observation),
`head` (its progress), `state`, and a field for each step number. These are JSON, and the state and the steps are
compressed with LZ4. The scripts add `format`, `project`, `bytes` (what it is charged against its project's share of
memory) and `outages` (how many there had been when it was last written).

Format 1 has no `format` field, and has the state inside its head. Its next commit upgrades it.
"""

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from itertools import chain, starmap
from typing import Any

import lz4.block
from pydantic_core import from_json, to_json

from opsgym.api.episodes import EpisodeMetadata, EpisodeRecord, Step
from opsgym.episode import Episode
from opsgym.errors import Busy, TooLarge
from opsgym.types import Json
from opsgym_storage.batching import Batcher
from opsgym_storage.redis import memory, records
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.project_limit import ProjectLimit
from opsgym_storage.redis.shards import Shard, idempotency_key
from opsgym_storage.redis.snapshots import Snapshot
from opsgym_storage.steps import compact_step

_LOADED = ("format", "token", "origin", "head", "state")
_IDEMPOTENCY_SECONDS = 3600
_MAX_FORKED_BYTES = 64 << 20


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
        self._commits = cache(lambda *group: Batcher(partial(self._commit_all, *group)))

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
        state, steps_size = to_json(episode.state), sum(map(len, steps))
        snapshot = Snapshot(
            batch[0], episode.progress, None, initial.lease, token, steps_size, len(state), state_step=len(steps)
        )
        shared = {"token": token, "first": to_json(initial.first_observation), "head": _head(snapshot)}
        shared["state"] = lz4.block.compress(state)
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
        remembered = shard.tagged(idempotency_key(project, key)) if key else shard.live  # any key of the shard will do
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
            return snapshot._replace(checked_at=self.connected_at)
        return str(found.decode()).split()

    async def load(self, episode_id: str) -> Snapshot | None:
        key = self._key(episode_id)
        while True:
            stored_format, token, origin, head, state = await self._redis.run("HMGET", key, *_LOADED)
            records.check_format(stored_format)
            if token is None:
                return None
            now = records.read_head(head)
            numbers, later = range(now.state_step + 1, now.progress.step_count + 1), []
            if numbers:
                same_token, *later = await self._redis.run("HMGET", key, "token", *numbers)
                if same_token != token:
                    continue
            return Snapshot(
                EpisodeMetadata.model_validate_json(origin),
                *(now.progress, from_json(records.state_of(now, state)), now.lease, token.decode(), now.steps_size),
                state_step=now.state_step,
                later_steps=list(map(lz4.block.decompress, later)),
            )

    async def commit(self, changed: Snapshot, step: bytes | None = None) -> Snapshot | None:
        """Store a changed snapshot with its encoded step. None if the token that it was read with is stale."""
        metadata, progress, state, lease, old_token, steps_size, size, checked_at, state_step, _ = changed
        stored_state = b""
        if state is not None:
            state = to_json(state)
            stored_state, size = lz4.block.compress(state), len(state)
        stored_step = lz4.block.compress(step) if step else b""
        token = await self._commits(self._redis.shard(metadata.id), metadata.project, progress.done).submit(
            (metadata.id, old_token, _head(changed), stored_state, progress.step_count, stored_step, steps_size)
        )
        if token is None:
            return None
        return Snapshot(metadata, progress, None, lease, token, steps_size, size, checked_at, state_step)

    async def _commit_all(
        self, shard: Shard, project: str, done: bool, commits: list[tuple[Any, ...]]
    ) -> list[str | Busy | None]:
        """One script makes all these commits, which halves Redis's CPU. Returns each one's new token."""
        token = secrets.token_hex(8)
        keys = [shard.live, shard.project(project), shard.outbox, shard.clock, shard.use]
        keys += [shard.episode(each[0]) for each in commits]
        arguments = project, token, int(done), shard.room, *chain.from_iterable(commits)
        written = await self._redis.script("commit", keys, *arguments)
        return [token if each == 1 else memory.over_share() if each else None for each in written]

    async def remove(self, episode_ids: list[str]) -> None:
        """Remove episodes that SQL holds."""

        async def remove_from(shard: Shard, ids: list[str]) -> None:
            keys = [shard.live, shard.set_aside, shard.use, *map(shard.episode, ids)]
            await self._redis.script("remove", keys, *ids, shard.project(""))

        await asyncio.gather(*starmap(remove_from, self._redis.by_shard(episode_ids).items()))

    async def record(self, episode_id: str) -> EpisodeRecord | None:
        fields = await self._redis.run("HGETALL", self._key(episode_id))
        return records.read_record(fields) if fields else None

    async def hashes(self, episode_ids: list[str]) -> dict[str, records.Fields]:
        """The hashes of those episodes that Redis holds, by id."""
        found = await asyncio.gather(*(self._redis.run("HGETALL", self._key(each)) for each in episode_ids))
        return {episode_id: fields for episode_id, fields in zip(episode_ids, found, strict=True) if fields}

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
    return to_json(
        {
            "progress": snapshot.progress,
            "lease": snapshot.lease,
            "steps_size": snapshot.steps_size,
            "state_step": snapshot.state_step,
            "ended_at": datetime.now(UTC) if snapshot.progress.done else None,
        }
    )
