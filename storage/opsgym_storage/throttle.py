"""The limits on a model's endpoint, kept in Redis so that they hold across all workers."""

import asyncio
import math
from collections.abc import Collection
from typing import Literal

from opsgym.settings import ModelEndpoint
from opsgym.wire.evaluations import Slowdown
from opsgym_storage.connection import Connection

Outcome = Literal["answered", "throttled", "failed"]

_MEMORY_SECONDS = 60  # after this long with no 429, the endpoint has its full concurrency again


def _keys(model: str) -> list[str]:
    return [f"opsgym:slots:{model}", f"opsgym:pace:{model}"]


class Throttle:
    """A request holds a slot until it is settled, or for `hold_seconds` after its last renewal."""

    def __init__(self, redis: Connection, hold_seconds: float) -> None:
        self._redis = redis
        self._hold = hold_seconds * 1000

    async def admit(self, model: str, config: ModelEndpoint, request: str) -> float:
        """0 if the request may go, or else the seconds to wait, which are infinite while every slot is taken."""
        gap = 60_000 / config.requests_per_minute if config.requests_per_minute else 0
        wait = await self._redis.script(
            "admit", _keys(model), request, config.max_concurrency or 2**31, gap, self._hold
        )
        return math.inf if wait < 0 else float(wait) / 1000

    async def settle(self, model: str, request: str, outcome: Outcome, retry_after: float, in_flight: int = 0) -> None:
        """`in_flight` counts the caller's own requests, which hold no slots while an endpoint is not paced."""
        await self._redis.script(
            "settle", _keys(model), request, outcome, retry_after * 1000, _MEMORY_SECONDS * 1000, in_flight
        )

    async def renew(self, held: Collection[tuple[str, str]]) -> None:
        """Keep the slots of these (model, request) pairs."""
        until = await self._redis.now() * 1000 + self._hold
        await asyncio.gather(
            *(self._redis.run("ZADD", _keys(model)[0], "XX", until, request) for model, request in held)
        )

    async def slowdown(self, model: str) -> Slowdown | None:
        pace = await self._redis.run("HMGET", _keys(model)[1], "next", "window", "slowed_until")
        next_at, window, slowed_until = (float(each or 0) for each in pace)
        if slowed_until <= (now := await self._redis.now() * 1000):
            return None
        return Slowdown(wait_seconds=round(max(0, next_at - now) / 1000, 1), concurrency=int(window))
