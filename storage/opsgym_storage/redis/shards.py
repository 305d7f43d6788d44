"""The names of Redis's keys, and the shard that each episode belongs to.

A shard is a set of episodes with its own live set, outbox, idle clock and table of memory use. One script may touch
only one shard. One Redis is one shard. On a cluster, each shard's keys have one hash tag, and so one slot.
"""

import hashlib
import itertools
import secrets
import uuid
import zlib
from functools import cache

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

# Stored keys depend on these two numbers, so changing either needs a migration.
CLUSTER_SHARDS = 64
_SUFFIX_LENGTH = 4  # the end of an id or a key decides its shard


class Shard:
    def __init__(self, prefix: str = "opsgym:") -> None:
        self.prefix = prefix
        self.live = f"{prefix}live"  # ids of unfinished episodes, scored by the uptime at which each was last written
        self.outbox = f"{prefix}outbox"
        self.set_aside = f"{prefix}set_aside"
        self.clock = f"{prefix}clock"
        self.use = f"{prefix}bytes"
        self.room = 0  # the bytes that projects share here, or 0 for no limit. `memory.refresh` sets it

    def episode(self, episode_id: str) -> str:
        return f"{self.prefix}episode:{episode_id}"

    def project(self, project: str) -> str:
        """The set of a project's unfinished episodes."""
        return f"{self.prefix}project:{project}"

    def tagged(self, key: str) -> str:
        """The name in this shard of a key that starts with `opsgym:`."""
        return key.replace("opsgym:", self.prefix, 1)


@cache
def slot_prefixes() -> list[str]:
    """For each slot of a cluster, a prefix that puts a key in it."""
    tags: dict[int, int] = {}
    numbers = itertools.count()
    while len(tags) < REDIS_CLUSTER_HASH_SLOTS:
        tags.setdefault(key_slot(b"%d" % (tag := next(numbers))), tag)
    return [f"opsgym:{{{tags[slot]}}}:" for slot in range(REDIS_CLUSTER_HASH_SLOTS)]


def cluster_shards() -> list[Shard]:
    """Their slots are evenly spaced, so a primary with a third of the slots has a third of the shards."""
    gap = REDIS_CLUSTER_HASH_SLOTS // CLUSTER_SHARDS
    return [Shard(prefix) for prefix in slot_prefixes()[gap // 2 :: gap]]


def shard_index(name: str, count: int) -> int:
    return zlib.crc32(name[-_SUFFIX_LENGTH:].encode()) % count


def hashed_key(kind: str, scope: str, name: str) -> str:
    """A key of fixed length for a name that a caller chose."""
    return f"opsgym:{kind}:{hashlib.sha256(repr((scope, name)).encode()).hexdigest()[:32]}"


def idempotency_key(project: str, key: str) -> str:
    return hashed_key("idempotency", project, key)


def new_ids(count: int, project: str, key: str | None) -> list[str]:
    """Ids for episodes that one script creates. They share a shard with each other and with their idempotency key."""
    suffix = (idempotency_key(project, key) if key else secrets.token_hex(_SUFFIX_LENGTH))[-_SUFFIX_LENGTH:]
    return [uuid.uuid4().hex[:-_SUFFIX_LENGTH] + suffix for _ in range(count)]
