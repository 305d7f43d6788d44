"""The amount of Redis's memory that projects share. scripts/shared.lua divides each shard's part among them."""

import asyncio

from opsgym.errors import Busy, Unavailable
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.shards import Shard

EPISODE_OVERHEAD = 1024  # Redis's own bytes for a hash, and for its id in two sets
EXPIRING_KEY = 200  # the bytes of a session, a label or an idempotency key

_SHARED = 0.7  # The rest of the memory is left for allocator overhead, buffers and the broker.


def over_share() -> Busy:
    return Busy("memory_share_used", "This project has used its share of Redis's memory. End some episodes, or wait.")


async def report(redis: Connection) -> dict[str, int]:
    """Memory figures from INFO, for the fullest primary. Empty in local mode, or if an ACL forbids the command."""
    found = await asyncio.gather(*(_figures(redis, shards[0]) for shards in await redis.shards_by_primary()))
    return max(filter(None, found), key=lambda each: each["used_memory"] / (_limit(each) or 1), default={})


async def refresh(redis: Connection) -> None:
    """Set each shard's `room`. The shards of a primary have equal parts of its memory."""

    async def divide(shards: list[Shard]) -> None:
        if figures := await _figures(redis, shards[0]):
            is_full = figures["used_memory"] >= _limit(figures)  # Redis then refuses every write with its own error
            for shard in shards:
                shard.room = 0 if is_full else int(_limit(figures) * _SHARED / len(shards))

    await asyncio.gather(*map(divide, await redis.shards_by_primary()))


async def _figures(redis: Connection, shard: Shard) -> dict[str, int]:
    try:
        found = await redis.run("INFO", "memory", on=shard)
    except Unavailable:
        return {}
    return {name: found.get(name, 0) for name in ("used_memory", "maxmemory", "total_system_memory")}


def _limit(figures: dict[str, int]) -> int:
    return figures["maxmemory"] or figures["total_system_memory"]
