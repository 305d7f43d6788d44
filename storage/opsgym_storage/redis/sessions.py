"""Finds the episode of a client that sends no episode id, by its MCP session, its label or its latest start."""

import asyncio
import math
import uuid
from itertools import chain, compress

from opsgym_services.records import Record
from opsgym_storage.redis import memory
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.shards import hashed_key


class SessionState(Record):
    """The current episode and the next seed of one WebSocket or MCP session."""

    episode: str | None = None
    started_here: bool = False
    detached: bool = False  # an MCP host may play the episode by its id, so the session must leave it running
    next_seed: int | None = None  # None until the client chooses a seed, since the server counts seeds until then


class Sessions:
    """An entry is visible only in the `scope` that made it, and expires when unused for `seconds`."""

    def __init__(self, redis: Connection, seconds: float) -> None:
        self._redis = redis
        self._seconds = math.ceil(seconds)

    async def open(self, scope: str, project: str) -> str:
        session = uuid.uuid4().hex
        key, size = self._key(scope, session), 2 * memory.EXPIRING_KEY
        shard = self._redis.shard(key)
        if await self._redis.script("session", [key, shard.use], project, self._seconds, size, shard.room) == -1:
            raise memory.over_share()
        return session

    async def get(self, scope: str, session: str) -> SessionState | None:
        found = await self._redis.run("GETEX", self._key(scope, session), "EX", self._seconds)
        return SessionState.model_validate_json(found) if found else None

    async def put(self, scope: str, session: str, state: SessionState) -> None:
        await self._redis.run("SET", self._key(scope, session), state.model_dump_json(), "XX", "KEEPTTL")

    async def close(self, scope: str, session: str) -> None:
        await self._redis.run("DEL", self._key(scope, session))

    async def add_unnamed(self, scope: str, project: str, episode_id: str) -> None:
        """Record an episode that later requests may use without an id. These records never expire."""
        await self.unnamed(scope, project)
        await asyncio.gather(
            self._redis.run("SADD", hashed_key("unnamed", scope, ""), episode_id),
            self._redis.run("SET", hashed_key("last_unnamed", scope, ""), episode_id),
        )

    async def unnamed(self, scope: str, project: str) -> list[str]:
        """The episodes that a request with no id could mean: the live ones, or else the last one started."""
        key, last = hashed_key("unnamed", scope, ""), hashed_key("last_unnamed", scope, "")
        while noted := [each.decode() for each in await self._redis.run("SRANDMEMBER", key, 16)]:
            live = await self.live_among(project, noted)
            if finished := set(noted) - live:
                await self._redis.run("SREM", key, *finished)
            if len(live) > 1 or not finished:
                return list(live)
        found = await self._redis.run("GET", last)
        return [found.decode()] if found else []

    async def add_label(self, scope: str, label: str, project: str, episode_id: str) -> None:
        """Finished episodes lose the label, so that a script can be run again with the same labels."""
        key = hashed_key("label", scope, label)
        earlier = await self.labelled(scope, label)
        if finished := set(earlier) - await self.live_among(project, earlier):
            await self._redis.run("SREM", key, *finished)
        await asyncio.gather(self._redis.run("SADD", key, episode_id), self._redis.run("EXPIRE", key, self._seconds))

    async def live_among(self, project: str, episode_ids: list[str]) -> set[str]:
        groups = self._redis.by_shard(episode_ids)
        live = await asyncio.gather(
            *(self._redis.run("SMISMEMBER", shard.project(project), *ids) for shard, ids in groups.items())
        )
        return set(compress(chain(*groups.values()), chain(*live)))

    async def labelled(self, scope: str, label: str) -> list[str]:
        """Up to 100 of the episodes that have this label."""
        key = hashed_key("label", scope, label)
        found, _ = await asyncio.gather(
            self._redis.run("SRANDMEMBER", key, 100), self._redis.run("EXPIRE", key, self._seconds)
        )
        return [each.decode() for each in found]

    def _key(self, scope: str, session: str) -> str:
        key = hashed_key("session", scope, session)
        return self._redis.shard(key).tagged(key)
