"""The limits on a model's endpoint, kept in Redis so that they hold across all workers."""

import asyncio
import math
from collections.abc import Collection
from typing import Literal, NamedTuple

from opsgym.api.evaluations import Slowdown
from opsgym.settings import ModelEndpoint
from opsgym_storage.redis.connection import Connection

RequestResult = Literal["answered", "throttled", "failed"]

_SLOWDOWN_SECONDS = 60  # after this long with no 429, the endpoint has its full concurrency again


def _keys(model: str, project: str = "") -> list[str]:
    """The keys for all slots, the rate state, the project's slots, the active projects and the waiting projects."""
    names = (f"slots:{model}", f"pace:{model}", f"project_slots:{project}:{model}", f"users:{model}", f"queue:{model}")
    return [f"opsgym:{name}" for name in names]


class Slot(NamedTuple):
    """One request that counts against an endpoint's concurrency limit."""

    model: str
    project: str
    request: str


class EndpointLimits:
    """A request holds a slot until it is settled, or for `hold_seconds` after its last renewal."""

    def __init__(self, redis: Connection, hold_seconds: float) -> None:
        self._redis = redis
        self._hold = hold_seconds * 1000

    async def admit(self, slot: Slot, config: ModelEndpoint) -> float:
        """Returns 0 if the request may be sent, or the seconds to wait. Infinity means until a slot is free."""
        gap = 60_000 / config.requests_per_minute if config.requests_per_minute else 0
        limits = config.max_concurrency or 2**31, gap, self._hold
        wait = await self._redis.script("admit", _keys(slot.model, slot.project), slot.request, slot.project, *limits)
        return math.inf if wait < 0 else float(wait) / 1000

    async def settle(self, slot: Slot, outcome: RequestResult, retry_after: float, in_flight: int = 0) -> None:
        """Free the slot. `in_flight` counts the caller's requests, which hold no slots if there is no limit."""
        arguments = slot.request, slot.project, outcome, retry_after * 1000, _SLOWDOWN_SECONDS * 1000, in_flight
        await self._redis.script("settle", _keys(slot.model, slot.project), *arguments)

    async def renew(self, held: Collection[Slot], hung: Collection[Slot] = ()) -> None:
        """Extend these slots. From now on, the `hung` ones count only against their own project's share."""
        until = await self._redis.now() * 1000 + self._hold
        commands: list[tuple[str | float, ...]] = []
        for slot in held:
            shared, _, own, *_ = _keys(slot.model, slot.project)
            commands.append(("ZADD", own, "XX", until, slot.request))
            commands.append(
                ("ZREM", shared, slot.request) if slot in hung else ("ZADD", shared, "XX", until, slot.request)
            )
        await asyncio.gather(*(self._redis.run(*command) for command in commands))

    async def slowdown(self, model: str) -> Slowdown | None:
        pace = await self._redis.run("HMGET", _keys(model)[1], "next", "window", "slowed_until")
        next_at, window, slowed_until = (float(each or 0) for each in pace)
        if slowed_until <= (now := await self._redis.now() * 1000):
            return None
        return Slowdown(wait_seconds=round(max(0, next_at - now) / 1000, 1), concurrency=int(window))
