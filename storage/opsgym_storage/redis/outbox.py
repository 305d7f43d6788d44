"""The streams of finished episodes that wait for the archiver, one in each shard."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Collection
from itertools import compress
from typing import NamedTuple

from opsgym.errors import Conflict, Unavailable
from opsgym_storage.batching import BATCH_BYTES
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.shards import Shard

_HISTORY = "opsgym:history"
_FAULT = "opsgym:archive_fault"
_FAULT_SECONDS = 10  # longer than an archiver takes to try again

# All archivers use one consumer name. An entry that stays pending too long is assumed to have lost its archiver.
_READER = ("archivers", "archiver")


class Entry(NamedTuple):
    position: bytes
    episode_id: str
    steps_size: int  # a retried entry has no recorded size, so it counts as a full batch


class Outbox:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis

    async def bind(self, history: str) -> None:
        """Tie this Redis to the first database that archives from it, so that no other database takes its episodes."""
        if (bound := await self._redis.run("GET", _HISTORY)) is None:
            # The groups are made early, since Redis may be full later. One that exists gives an error.
            await asyncio.gather(*map(self._make_group, self._redis.shards), return_exceptions=True)
            bound = await self._redis.run("SET", _HISTORY, history, "NX", "GET")
        if bound not in (None, history.encode()):
            detail = (
                "This Redis holds episodes for another database. Set OPSGYM_DATABASE_URL to that one, "
                f"or, if it has been replaced, delete the Redis key {_HISTORY}."
            )
            raise Conflict("other_history", detail)

    async def is_empty(self) -> bool:
        return not await self._lengths()

    async def take(self, count: int, reclaim_after: float) -> list[Entry]:
        """Returns up to `count` entries. A shard that is down holds back no other, unless all that have any are."""
        lengths = await self._lengths()
        shards, entries, failures = random.sample(list(lengths), len(lengths)), list[Entry](), list[BaseException]()
        # Another archiver may hold a shard's entries, so further shards are tried until the batch is full.
        while shards and (room := count - len(entries)):
            reads = []
            while shards and room:
                shard = shards.pop()
                reads.append(self._take_from(shard, part := min(room, lengths[shard]), reclaim_after))
                room -= part
            for found in await asyncio.gather(*reads, return_exceptions=True):
                if isinstance(found, BaseException):
                    failures.append(found)
                else:
                    entries += found
        if failures and not entries:
            raise failures[0]
        return entries

    async def _lengths(self) -> dict[Shard, int]:
        """The shards that have entries. An outage is raised only if no shard that answers has any."""
        shards = self._redis.shards
        found = await asyncio.gather(*(self._redis.run("XLEN", each.outbox) for each in shards), return_exceptions=True)
        lengths = {shard: each for shard, each in zip(shards, found, strict=True) if isinstance(each, int) and each}
        if not lengths and (failure := next((each for each in found if isinstance(each, BaseException)), None)):
            raise failure
        return lengths

    async def _take_from(self, shard: Shard, count: int, reclaim_after: float) -> list[Entry]:
        """Returns the entries that have been pending for `reclaim_after` seconds, and then new ones."""
        outbox = shard.outbox
        try:
            age = int(reclaim_after * 1000)
            entries = (await self._redis.run("XAUTOCLAIM", outbox, *_READER, age, "0-0", "COUNT", count))[1]
        except Unavailable:
            await self._make_group(shard)  # the group may have been deleted. Any other error is raised again here
            entries = []
        if room := count - len(entries):
            streams = await self._redis.run("XREADGROUP", "GROUP", *_READER, "COUNT", room, "STREAMS", outbox, ">")
            entries += streams[0][1] if streams else []
        return [
            Entry(position, fields[b"id"].decode(), int(fields.get(b"steps_size", BATCH_BYTES)))
            for position, fields in entries
        ]

    async def release(self, entries: list[Entry]) -> None:
        """Drop the entries of episodes that SQL now holds."""
        await asyncio.gather(self._redis.run("DEL", _FAULT), self._remove(entries))

    async def report_fault(self, fault: str) -> None:
        await self._redis.run("SET", _FAULT, fault, "EX", _FAULT_SECONDS)

    async def fault(self) -> str | None:
        """The error from the last attempt to store episodes, or None if it succeeded."""
        found = await self._redis.run("GET", _FAULT)
        return found.decode() if found else None

    async def set_aside_ids(self) -> set[str]:
        keys = [shard.set_aside for shard in self._redis.shards]
        sizes = await asyncio.gather(*(self._redis.run("SCARD", key) for key in keys))  # these wait for no replica
        found = await asyncio.gather(*(self._redis.run("SMEMBERS", key) for key in compress(keys, sizes)))
        return {each.decode() for ids in found for each in ids}

    async def retry(self, episode_ids: Collection[str]) -> None:
        """Queue episodes that were set aside. Each counts as set aside until it is stored."""
        await asyncio.gather(
            *(self._redis.run("XADD", self._redis.shard(each).outbox, "*", "id", each) for each in episode_ids)
        )

    async def set_aside(self, entry: Entry) -> str:
        """Move an episode that SQL refuses to a dead-letter set, where it blocks nothing. Returns the set's name."""
        key = self._redis.shard(entry.episode_id).set_aside
        await self._redis.run("SADD", key, entry.episode_id)
        await self._remove([entry])
        return key

    async def _make_group(self, shard: Shard) -> None:
        await self._redis.run("XGROUP", "CREATE", shard.outbox, _READER[0], "0", "MKSTREAM")

    async def _remove(self, entries: list[Entry]) -> None:
        positions = defaultdict(list)
        for entry in entries:
            positions[self._redis.shard(entry.episode_id).outbox].append(entry.position)
        # In this order, a crash between the two leaves a pending id with no entry, which XAUTOCLAIM drops.
        await asyncio.gather(*(self._redis.run("XDEL", key, *each) for key, each in positions.items()))
        await asyncio.gather(*(self._redis.run("XACK", key, _READER[0], *each) for key, each in positions.items()))
