"""A gateway's copy of the keys. Redis mirrors it, so that a gateway can start while SQL is down."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from opsgym.errors import Busy, NotFound, Unauthorized, Unavailable
from opsgym_storage.connection import Connection
from opsgym_storage.key_memory import KeyMemory
from opsgym_storage.keys import REFRESH_SECONDS, Key, Keys, StoredKeys, digest_of

logger = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")

_CONFIRM = "Check `opsgym keys list`, and then run `opsgym keys confirm`."


class Keyring:
    """Only a server `confirms` restored keys. A command's own gateway may lack the Redis that saw a revocation."""

    def __init__(self, keys: Keys, redis: Connection, *, confirms: bool) -> None:
        self._keys = keys
        self._redis = redis
        self._confirms = confirms
        self._memory = KeyMemory(redis)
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
