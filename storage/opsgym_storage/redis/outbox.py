"""The stream of finished episodes that wait for the archiver."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from opsgym.errors import Conflict, Unavailable
from opsgym_storage.batching import BATCH_BYTES
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.episodes import OUTBOX, SET_ASIDE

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
            with suppress(Unavailable):  # the group may exist. It is made early, since Redis may be full later
                await self._make_group()
            bound = await self._redis.run("SET", _HISTORY, history, "NX", "GET")
        if bound not in (None, history.encode()):
            detail = (
                "This Redis holds episodes for another database. Set OPSGYM_DATABASE_URL to that one, "
                f"or, if it has been replaced, delete the Redis key {_HISTORY}."
            )
            raise Conflict("other_history", detail)

    async def is_empty(self) -> bool:
        return not await self._redis.run("XLEN", OUTBOX)

    async def take(self, count: int, reclaim_after: float) -> list[Entry]:
        """Returns the entries that have been pending for `reclaim_after` seconds, and then new ones."""
        try:
            age = int(reclaim_after * 1000)
            entries = (await self._redis.run("XAUTOCLAIM", OUTBOX, *_READER, age, "0-0", "COUNT", count))[1]
        except Unavailable:
            await self._make_group()  # the group may have been deleted. Any other error is raised again here
            entries = []
        if room := count - len(entries):
            streams = await self._redis.run("XREADGROUP", "GROUP", *_READER, "COUNT", room, "STREAMS", OUTBOX, ">")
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
        return {each.decode() for each in await self._redis.run("SMEMBERS", SET_ASIDE)}

    async def retry(self, episode_ids: Collection[str]) -> None:
        """Queue episodes that were set aside. Each counts as set aside until it is stored."""
        await asyncio.gather(*(self._redis.run("XADD", OUTBOX, "*", "id", each) for each in episode_ids))

    async def set_aside(self, entry: Entry) -> None:
        """Move an episode that SQL refuses to the dead-letter set, where it blocks nothing and can still be read."""
        await self._redis.run("SADD", SET_ASIDE, entry.episode_id)
        await self._remove([entry])

    async def _make_group(self) -> None:
        await self._redis.run("XGROUP", "CREATE", OUTBOX, _READER[0], "0", "MKSTREAM")

    async def _remove(self, entries: list[Entry]) -> None:
        positions = [each.position for each in entries]
        # In this order, a crash between the two leaves a pending id with no entry, which XAUTOCLAIM drops.
        await self._redis.run("XDEL", OUTBOX, *positions)
        await self._redis.run("XACK", OUTBOX, _READER[0], *positions)
