"""A gateway's copy of the keys. Redis mirrors it, so that a gateway can start while SQL is down."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pydantic import TypeAdapter

from opsgym.errors import Busy, Unavailable
from opsgym_storage.connection import Connection
from opsgym_storage.keys import REFRESH_SECONDS, Key, Keys, digest_of

_MIRROR = "opsgym:keys"
_KEYS = TypeAdapter(list[Key])


class Keyring:
    def __init__(self, keys: Keys, redis: Connection) -> None:
        self._keys = keys
        self._redis = redis
        self._known: dict[str, Key] | None = None
        self._thread = ThreadPoolExecutor(1, "keyring")  # its own, so that slow queries cannot put off a revocation

    def is_empty(self) -> bool:
        """No key was ever made. Revoking the last one does not open a server."""
        return not self._by_digest()

    def find(self, secret: str) -> Key | None:
        key = self._by_digest().get(digest_of(secret))
        return None if key is None or key.revoked_at else key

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
        with suppress(Unavailable):  # with Redis down too, the last copy stands
            try:
                keys = await asyncio.get_running_loop().run_in_executor(self._thread, self._keys.all)
            except Unavailable:
                if mirror := await self._redis.run("GET", _MIRROR):
                    self._learn(_KEYS.validate_json(mirror))
                return
            self._known = {key.digest: key for key in keys}
            if await self._redis.run("GET", _MIRROR) != (document := _KEYS.dump_json(keys)):
                await self._redis.run("SET", _MIRROR, document)

    def _learn(self, mirrored: list[Key]) -> None:
        """The mirror may be older than this copy, so it can add and revoke keys but never restore one."""
        known = self._known or {}
        self._known = known | {key.digest: key for key in mirrored if key.revoked_at or key.digest not in known}

    def _by_digest(self) -> dict[str, Key]:
        if self._known is None:
            raise Unavailable("database_unavailable", "The keys cannot be read until the database is back.")
        return self._known
