"""Manages API keys in the database, and mirrors them to Redis so that a restore cannot undo a revocation."""

import asyncio
import sys
from contextlib import suppress

from opsgym.errors import Conflict, Unavailable
from opsgym.settings import Settings
from opsgym_storage.redis.connection import Connection, location
from opsgym_storage.redis.key_cache import KeyMirror
from opsgym_storage.sql import schema
from opsgym_storage.sql.keys import Key, Keys, NewKey, unknown_key


class KeyStore:
    def __init__(self) -> None:
        settings = Settings.load()
        database = schema.open_database(settings)
        self._keys, self._redis = Keys(database), location(settings, database)
        self._may_lack_redis = not (settings.redis_url or database.is_sqlite)  # as on an operator's laptop

    def create(self, request: NewKey) -> tuple[Key, str]:
        key, secret = self._keys.create(request)
        with suppress(Unavailable):  # the secret must be shown anyway, and a gateway updates Redis later
            self._sync_with_redis(key)
        return key, secret

    def all(self) -> list[Key]:
        stored = self._keys.read()
        try:
            mirror = self._sync_with_redis()
        except Unavailable as outage:
            print(f"Note: {str(outage).rstrip('.')}. This list has only what the database knows.", file=sys.stderr)
            return [key.replace(waiting=key.id in stored.restored and not key.revoked_at) for key in stored.keys]
        if self._may_lack_redis:  # the local stand-in for Redis knows nothing of revocations on the server
            mirror.seen.clear()
        return mirror.applied_to(stored)

    def revoke(self, id_or_secret: str) -> Key:
        key = self._keys.revoke(id_or_secret)
        try:
            self._sync_with_redis(key)
        except Unavailable as outage:
            detail = (
                f"Key {key.id} is revoked, but a restore could undo that until Redis knows. Run this again. {outage}"
            )
            raise Unavailable(outage.code, detail) from None
        if self._may_lack_redis:
            print(
                "Note: A running gateway records this in Redis, so that a restore cannot undo it. "
                "If none is running, run this again with OPSGYM_REDIS_URL set.",
                file=sys.stderr,
            )
        return key

    def confirm(self, ids: list[str]) -> list[str]:
        """Confirms these keys, or every key if `ids` is empty. Returns the ids of those that were waiting."""
        keys = {key.id: key for key in self.all()}
        for key_id in ids:
            if key_id not in keys:
                raise unknown_key()
            if keys[key_id].revoked_at:
                raise Conflict("key_revoked", f"Key {key_id} is revoked, which cannot be undone.")
        waiting = [key_id for key_id in ids or keys if keys[key_id].waiting]
        self._keys.confirm(waiting)
        return waiting

    def _sync_with_redis(self, *keys: Key) -> KeyMirror:
        """Writes these keys to Redis, and returns everything that Redis has about keys."""

        async def exchange() -> KeyMirror:
            mirror = KeyMirror(redis := Connection(self._redis))
            try:
                await mirror.load()
                mirror.note(keys)
                await mirror.save()
            finally:
                await redis.close()
            return mirror

        return asyncio.run(exchange())
