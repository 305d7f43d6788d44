"""A gateway's cache of the API keys, and its mirror in Redis, which lets a gateway start while SQL is down."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from pydantic import TypeAdapter

from opsgym.errors import Busy, NotFound, Unauthorized, Unavailable
from opsgym_storage.redis.connection import Connection
from opsgym_storage.sql.keys import REFRESH_SECONDS, Key, Keys, StoredKeys, digest_of

_SEEN = "opsgym:keys:seen"
_REVOKED = "opsgym:keys:revoked"
_MIRROR = "opsgym:keys"  # the keys as last read, so that a gateway can start while SQL is down
_KEYS = TypeAdapter(list[Key])


class KeyMirror:
    """This process's copy. `seen` and `revoked` only ever grow, and refill a Redis that has lost its data."""

    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self.is_loaded = False
        self.seen: set[str] = set()  # the ids of keys whose revocation Redis would know of
        self.revoked: dict[str, datetime] = {}
        self.mirror: list[Key] | None = None
        self._saved_seen: set[str] = set()
        self._saved_revoked: set[str] = set()

    async def load(self) -> None:
        commands = ("SMEMBERS", _SEEN), ("HGETALL", _REVOKED), ("GET", _MIRROR)
        seen, times, mirror = await asyncio.gather(*(self._redis.run(*each) for each in commands))
        revoked = {key_id.decode(): datetime.fromisoformat(time.decode()) for key_id, time in times.items()}
        self._saved_seen, self._saved_revoked = {each.decode() for each in seen}, set(revoked)
        self.seen |= self._saved_seen
        self.revoked |= revoked
        self.mirror = _KEYS.validate_json(mirror) if mirror else None
        self.note(self.mirror or ())  # it is all that an older release left
        self.is_loaded = True

    def note(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if not key.waiting:
                self.seen.add(key.id)
            if key.revoked_at:
                self.revoked.setdefault(key.id, key.revoked_at)

    async def save(self) -> None:
        """Revocations go first, so that Redis never knows of a revoked key without knowing that it is revoked."""
        if revoked := self.revoked.keys() - self._saved_revoked:
            pairs = (each for key_id in revoked for each in (key_id, self.revoked[key_id].isoformat()))
            await self._redis.run("HSET", _REVOKED, *pairs)
        if seen := self.seen - self._saved_seen:
            await self._redis.run("SADD", _SEEN, *seen)

    async def save_mirror(self, keys: list[Key]) -> None:
        """Older gateways read it during an upgrade, so it has neither the field `waiting` nor any key that waits."""
        if (settled := [key for key in keys if not key.waiting]) != self.mirror:
            await self._redis.run("SET", _MIRROR, _KEYS.dump_json(settled, exclude={"__all__": {"waiting"}}))

    def applied_to(self, stored: StoredKeys) -> list[Key]:
        """The keys as they really stand. A restored key that Redis has never seen waits for the operator."""
        keys = []
        for key in stored.keys:
            revoked_at = key.revoked_at or self.revoked.get(key.id)
            waiting = not revoked_at and key.id in stored.restored and key.id not in self.seen
            keys.append(key.replace(revoked_at=revoked_at, waiting=waiting))
        return keys


logger = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")

_CONFIRM = "Check `opsgym keys list`, and then run `opsgym keys confirm`."


class ApiKeyCache:
    """Only a server `confirms` restored keys. A command's own gateway may lack the Redis that saw a revocation."""

    def __init__(self, keys: Keys, redis: Connection, *, confirms: bool) -> None:
        self._keys = keys
        self._redis = redis
        self._confirms = confirms
        self._memory = KeyMirror(redis)
        self._known: dict[str, Key] | None = None
        self._unproven: set[str] = set()  # the ids of keys whose rows may be from a backup
        self._has_warned = False
        self._thread = ThreadPoolExecutor(1, "keyring")  # its own, so that slow queries cannot put off a revocation

    def is_empty(self) -> bool:
        """No key was ever made. Neither revoking the last one nor restoring an older database opens a server."""
        if self._by_digest() or self._memory.seen:
            return False
        self._require_memory()
        return True

    def find(self, secret: str) -> Key | None:
        key = self._by_digest().get(digest_of(secret))
        if key is None or key.revoked_at or key.id in self._memory.revoked:
            return None
        if key.id in self._unproven:
            self._require_memory()
        if key.waiting:
            raise Unauthorized(
                "key_waiting", f"This key was restored from a backup, and waits for the operator. {_CONFIRM}"
            )
        return key

    async def charge(self, key_id: str, limit: int) -> None:
        """Count a request against a key's limit for each second."""
        counter = f"opsgym:rate:{key_id}"
        used, _ = await asyncio.gather(self._redis.run("INCR", counter), self._redis.run("EXPIRE", counter, 1, "NX"))
        if used > limit:
            raise Busy("rate_limited", f"This key may make {limit:,} requests a second (rate_limit).")

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            await self.refresh()

    async def refresh(self) -> None:
        """With a store down, what was last read from it stands."""
        stored = None
        with suppress(Unavailable):
            stored = await self._in_thread(self._keys.read)
            self._adopt(stored)  # at once, since Redis may be slow to answer
        try:
            await self._memory.load()
        except Unavailable:
            return
        if stored is None:
            if self._memory.mirror is not None:
                self._learn(self._memory.mirror)
            return
        keys = self._adopt(stored)
        with suppress(Unavailable, NotFound):  # the second if the database was replaced meanwhile
            await self._memory.save()
            await self._memory.save_mirror(keys)
            if self._confirms:
                await self._write_back(stored, keys)

    def _adopt(self, stored: StoredKeys) -> list[Key]:
        keys = self._memory.applied_to(stored)
        self._memory.note(keys)
        self._known, self._unproven = {key.digest: key for key in keys}, stored.restored | stored.unstamped
        return keys

    async def _write_back(self, stored: StoredKeys, keys: list[Key]) -> None:
        """Put what Redis knows into a restored database, so that it no longer depends on this Redis."""
        waiting = sum(key.waiting for key in keys)
        if waiting and not self._has_warned:
            logger.warning("Restored keys that wait for the operator: %d. %s", waiting, _CONFIRM)
        self._has_warned = bool(waiting)
        for row, key in zip(stored.keys, keys, strict=True):
            if key.revoked_at and not row.revoked_at:
                await self._in_thread(self._keys.revoke, key.id, key.revoked_at)
        if ids := self._unproven & {key.id for key in keys if not (key.revoked_at or key.waiting)}:
            await self._in_thread(self._keys.confirm, ids)

    async def _in_thread(self, function: Callable[..., ResultT], *arguments: Any) -> ResultT:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    def _require_memory(self) -> None:
        if not self._memory.is_loaded:
            raise Unavailable("redis_unavailable", "The keys cannot be checked until Redis is back.")

    def _learn(self, mirrored: list[Key]) -> None:
        """The mirror may be older than this copy, so it can add and revoke keys but never restore one."""
        known = self._known or {}
        self._known = known | {key.digest: key for key in mirrored if key.revoked_at or key.digest not in known}

    def _by_digest(self) -> dict[str, Key]:
        if self._known is None:
            raise Unavailable("database_unavailable", "The keys cannot be read until the database is back.")
        return self._known
