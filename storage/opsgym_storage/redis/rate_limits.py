"""The stated limits on a model's endpoint and its 429s, kept in Redis so that they hold across all workers."""

import math
import uuid
from typing import NamedTuple

from opsgym.api.evaluations import Slowdown
from opsgym.settings import ModelEndpoint
from opsgym_storage.redis.connection import Connection

_HOLD_SECONDS = 5  # how long a killed worker's requests keep their slots
_SLOWDOWN_SECONDS = 60  # how long after a 429 an evaluation shows the endpoint as slowed


class Use(NamedTuple):
    """One worker's requests to an endpoint for one project."""

    project: str
    held: int  # in flight
    wanted: int = 0  # waiting to be sent


class Admission(NamedTuple):
    granted: int  # of the wanted requests
    wait_seconds: float  # until more may go. Infinity means until a slot is free.
    surplus: int  # the held slots that are over the project's share, if another project is waiting for one


class EndpointLimits:
    """One worker's view of the limits. It reports whole counts, so the next report makes up for a lost one."""

    def __init__(self, redis: Connection, hold_seconds: float = _HOLD_SECONDS) -> None:
        self._redis = redis
        self._hold = hold_seconds * 1000
        self._holder = uuid.uuid4().hex

    async def admit(self, model: str, config: ModelEndpoint, use: Use) -> Admission:
        """Renews the held slots, and asks for the wanted ones."""
        gap = 60_000 / config.requests_per_minute if config.requests_per_minute else 0
        limits = config.max_concurrency or 2**31, gap, self._hold
        keys = [self._key("holders", model), self._key("pace", model)]
        granted, wait, surplus = await self._redis.script("admit", keys, self._holder, *use, *limits)
        return Admission(granted, math.inf if wait < 0 else wait / 1000, surplus)

    async def report_429(self, model: str, retry_after: float, concurrency: int) -> None:
        await self._redis.script(
            "pause", [self._key("pace", model)], retry_after * 1000, _SLOWDOWN_SECONDS * 1000, concurrency
        )

    async def report_concurrency(self, model: str, concurrency: int) -> None:
        await self._redis.run("HSET", self._key("pace", model), "concurrency", concurrency)

    async def slowdown(self, model: str) -> Slowdown | None:
        pace = await self._redis.run("HMGET", self._key("pace", model), "paused_until", "concurrency", "slowed_until")
        paused_until, concurrency, slowed_until = (float(each or 0) for each in pace)
        if slowed_until <= (now := await self._redis.now(self._redis.shard(model)) * 1000):
            return None
        return Slowdown(wait_seconds=round(max(0, paused_until - now) / 1000, 1), concurrency=int(concurrency))

    def _key(self, kind: str, model: str) -> str:
        return self._redis.shard(model).tagged(f"opsgym:{kind}:{model}")
