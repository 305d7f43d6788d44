"""What Redis remembers of the keys, which a restore of the database does not undo."""

import asyncio
from collections.abc import Iterable
from datetime import datetime

from pydantic import TypeAdapter

from opsgym_storage.connection import Connection
from opsgym_storage.keys import Key, StoredKeys

_SEEN = "opsgym:keys:seen"
_REVOKED = "opsgym:keys:revoked"
_MIRROR = "opsgym:keys"  # the keys as last read, so that a gateway can start while SQL is down
_KEYS = TypeAdapter(list[Key])


class KeyMemory:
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
