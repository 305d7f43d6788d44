"""A gateway's cache of the API keys, and its mirror in Redis, which lets a gateway start while SQL is down."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from pydantic import TypeAdapter

from opsgym.errors import NotFound, Unauthorized, Unavailable
from opsgym_storage.redis.connection import Connection
from opsgym_storage.sql.keys import REFRESH_SECONDS, Key, Keys, StoredKeys, digest_of

logger = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")

_CONFIRM = "Check `opsgym keys list`, and then run `opsgym keys confirm`."
_MIRROR = "opsgym:keys"  # the keys as last read, so that a gateway can start while SQL is down
_KEYS = TypeAdapter(list[Key])


class KeyMirror:
    """What Redis records about keys. `seen` and `revoked` only grow, so they can refill a Redis that lost its data."""

    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._key = redis.shard(_MIRROR).tagged(_MIRROR)  # in one shard, `seen` cannot outlive `revoked`
        self._seen_key, self._revoked_key = f"{self._key}:seen", f"{self._key}:revoked"
        self.is_loaded = False
        self.seen: set[str] = set()  # the ids of keys whose revocation this Redis would have recorded
        self.revoked: dict[str, datetime] = {}
        self.mirror: list[Key] | None = None
        self._saved_seen: set[str] = set()
        self._saved_revoked: set[str] = set()

    async def load(self) -> None:
        commands = ("SMEMBERS", self._seen_key), ("HGETALL", self._revoked_key), ("GET", self._key)
        seen, times, mirror = await asyncio.gather(*(self._redis.run(*each) for each in commands))
        revoked = {key_id.decode(): datetime.fromisoformat(time.decode()) for key_id, time in times.items()}
        self._saved_seen, self._saved_revoked = {each.decode() for each in seen}, set(revoked)
        self.seen |= self._saved_seen
        self.revoked |= revoked
        self.mirror = _KEYS.validate_json(mirror) if mirror else None
        self.note(self.mirror or ())  # release 0.1.0 stored only the mirror
        self.is_loaded = True

    def note(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if not key.waiting:
                self.seen.add(key.id)
            if key.revoked_at:
                self.revoked.setdefault(key.id, key.revoked_at)

    async def save(self) -> None:
        """Revocations are written first, so Redis never lists a revoked key as seen without listing it as revoked."""
        if revoked := self.revoked.keys() - self._saved_revoked:
            pairs = (each for key_id in revoked for each in (key_id, self.revoked[key_id].isoformat()))
            await self._redis.run("HSET", self._revoked_key, *pairs)
        if seen := self.seen - self._saved_seen:
            await self._redis.run("SADD", self._seen_key, *seen)

    async def save_mirror(self, keys: list[Key]) -> None:
        """Older gateways read the mirror during an upgrade, so it omits the field `waiting` and the waiting keys."""
        if (confirmed := [key for key in keys if not key.waiting]) != self.mirror:
            await self._redis.run("SET", self._key, _KEYS.dump_json(confirmed, exclude={"__all__": {"waiting"}}))

    def applied_to(self, stored: StoredKeys) -> list[Key]:
        """The stored keys with Redis's revocations applied. A restored key that Redis has not seen is `waiting`."""
        keys = []
        for key in stored.keys:
            revoked_at = key.revoked_at or self.revoked.get(key.id)
            waiting = not revoked_at and key.id in stored.restored and key.id not in self.seen
            keys.append(key.replace(revoked_at=revoked_at, waiting=waiting))
        return keys


class ApiKeyCache:
    """Only a server `confirms` restored keys, since a CLI command may not use the Redis that recorded a revocation."""

    def __init__(self, keys: Keys, redis: Connection, *, confirms: bool) -> None:
        self._keys = keys
        self._redis = redis
        self._confirms = confirms
        self._in_redis = KeyMirror(redis)
        self._known: dict[str, Key] | None = None
        self._unconfirmed: set[str] = set()  # the ids of keys whose rows may be from a backup
        self._has_warned = False
        self.revision = 0  # rises whenever the keys may have changed
        self._thread = ThreadPoolExecutor(1, "api-keys")  # so slow queries cannot delay a revocation

    def is_empty(self) -> bool:
        """True if no key was ever made. Revoking the last key or restoring an older database does not count."""
        if self._by_digest() or self._in_redis.seen:
            return False
        self._require_redis()
        return True

    def find(self, secret: str) -> Key | None:
        key = self._by_digest().get(digest_of(secret))
        if key is None or key.revoked_at or key.id in self._in_redis.revoked:
            return None
        if key.id in self._unconfirmed:
            self._require_redis()
        if key.waiting:
            raise Unauthorized(
                "key_waiting", f"This key was restored from a backup, and waits for the operator. {_CONFIRM}"
            )
        return key

    async def count(self, key_id: str, requests: int) -> int:
        """Add to the requests that the key has made in this second, and return their number."""
        counter = f"opsgym:rate:{key_id}"
        used, _ = await asyncio.gather(
            self._redis.run("INCRBY", counter, requests), self._redis.run("EXPIRE", counter, 1, "NX")
        )
        return int(used)

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            await self.refresh()

    async def refresh(self) -> None:
        """Read the keys again. If SQL or Redis is down, the values last read from it stay in use."""
        stored = None
        with suppress(Unavailable):
            stored = await self._in_thread(self._keys.read)
            self._replace_cache(stored)  # at once, since Redis may be slow to answer
        try:
            await self._in_redis.load()
        except Unavailable:
            return
        self.revision += 1
        if stored is None:
            if self._in_redis.mirror is not None:
                self._merge_mirror(self._in_redis.mirror)
            return
        keys = self._replace_cache(stored)
        with suppress(Unavailable, NotFound):  # NotFound means that the database was replaced meanwhile
            await self._in_redis.save()
            await self._in_redis.save_mirror(keys)
            if self._confirms:
                await self._write_back(stored, keys)

    def _replace_cache(self, stored: StoredKeys) -> list[Key]:
        keys = self._in_redis.applied_to(stored)
        self._in_redis.note(keys)
        self.revision += 1
        self._known, self._unconfirmed = {key.digest: key for key in keys}, stored.restored | stored.unstamped
        return keys

    async def _write_back(self, stored: StoredKeys, keys: list[Key]) -> None:
        """Copy Redis's revocations into a restored database, so that the database no longer depends on this Redis."""
        waiting = sum(key.waiting for key in keys)
        if waiting and not self._has_warned:
            logger.warning("Restored keys that wait for the operator: %d. %s", waiting, _CONFIRM)
        self._has_warned = bool(waiting)
        for row, key in zip(stored.keys, keys, strict=True):
            if key.revoked_at and not row.revoked_at:
                await self._in_thread(self._keys.revoke, key.id, key.revoked_at)
        if ids := self._unconfirmed & {key.id for key in keys if not (key.revoked_at or key.waiting)}:
            await self._in_thread(self._keys.confirm, ids)

    async def _in_thread(self, function: Callable[..., ResultT], *arguments: Any) -> ResultT:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    def _require_redis(self) -> None:
        if not self._in_redis.is_loaded:
            raise Unavailable("redis_unavailable", "The keys cannot be checked until Redis is back.")

    def _merge_mirror(self, mirrored: list[Key]) -> None:
        """The mirror may be older than this cache, so it can add and revoke keys but never undo a revocation."""
        known = self._known or {}
        self._known = known | {key.digest: key for key in mirrored if key.revoked_at or key.digest not in known}

    def _by_digest(self) -> dict[str, Key]:
        if self._known is None:
            raise Unavailable("database_unavailable", "The keys cannot be read until the database is back.")
        return self._known
