"""The amount of Redis's memory that projects share. scripts/shared.lua divides it among them."""

from opsgym.errors import Busy, Unavailable
from opsgym_storage.redis.connection import Connection

USE = "opsgym:bytes"
EPISODE_OVERHEAD = 1024  # Redis's own bytes for a hash, and for its id in two sets
EXPIRING_KEY = 200  # the bytes of a session, a label or an idempotency key

_SHARED = 0.7  # The rest of the memory is left for allocator overhead, buffers and the broker.


def over_share() -> Busy:
    return Busy("memory_share_used", "This project has used its share of Redis's memory. End some episodes, or wait.")


async def report(redis: Connection) -> dict[str, int]:
    """Memory figures from INFO. The result is empty in local mode, or if an ACL forbids the command."""
    try:
        found = await redis.run("INFO", "memory")
    except Unavailable:
        return {}
    return {name: found.get(name, 0) for name in ("used_memory", "maxmemory", "total_system_memory")}


class Memory:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self.room = 0  # in bytes, or 0 for no limit

    async def refresh(self) -> None:
        if figures := await report(self._redis):
            limit = figures["maxmemory"] or figures["total_system_memory"]
            is_full = figures["used_memory"] >= limit  # Redis then refuses every write with its own error
            self.room = 0 if is_full else int(limit * _SHARED)
