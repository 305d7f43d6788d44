"""Holds a project to its number of live episodes across the shards of a cluster, which no one script can count.

One shard keeps an upper bound for the project. Each start raises it, and an episode's end leaves it alone, so steps
cost nothing more. When the bound reaches the limit, the shards are counted and the bound comes down again.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from opsgym.errors import Unavailable
from opsgym_storage.batching import Batcher
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.shards import hashed_key

_TICKET_SECONDS = 60  # how long the starts of a gateway that died keep their places
_MOST_COUNTS = 4  # a start that is under way during a count may be counted twice, so a near miss counts again


class _Count(NamedTuple):
    live: int
    offset: int  # added to the number of starts ever admitted, it gives an upper bound at any later time


class ProjectLimit:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._counts = Batcher(self._count_each)

    @asynccontextmanager
    async def places(self, project: str, wanted: int, limit: int) -> AsyncIterator[bool]:
        """Whether `wanted` more episodes may be created during the block."""
        if len(self._redis.shards) == 1:  # create.lua can count them all
            yield True
            return
        ticket = f"{secrets.token_hex(8)} {wanted}"
        is_reserved = await self._reserve(project, ticket, wanted, limit)
        try:
            yield is_reserved
        finally:
            if is_reserved:
                with suppress(Unavailable):  # the ticket expires anyway
                    await self._redis.run("ZREM", self._keys(project)[1], ticket)

    async def _reserve(self, project: str, ticket: str, wanted: int, limit: int) -> bool:
        arguments = self._keys(project), ticket, wanted, limit, _TICKET_SECONDS
        if await self._redis.script("reserve", *arguments):
            return True
        for _ in range(_MOST_COUNTS):
            count = await self._counts.submit(project)
            if count.live + wanted > limit:
                break
            if await self._redis.script("reserve", *arguments, count.offset):
                return True
        return False

    async def _count_each(self, projects: list[str]) -> list[_Count]:
        distinct = set(projects)
        counts = dict(zip(distinct, await asyncio.gather(*map(self._count, distinct)), strict=True))
        return [counts[project] for project in projects]

    async def _count(self, project: str) -> _Count:
        """The settled starts are read first, so each of them that is still live is found in a shard."""
        settled = await self._redis.script("settled", self._keys(project))
        sizes = await asyncio.gather(*(self._redis.run("SCARD", each.project(project)) for each in self._redis.shards))
        return _Count(sum(sizes), sum(sizes) - settled)

    def _keys(self, project: str) -> list[str]:
        bound = hashed_key("bound", project, "")
        return [self._redis.shard(bound).tagged(each) for each in (bound, f"{bound}:tickets")]
