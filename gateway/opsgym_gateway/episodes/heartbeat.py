"""Runs the idle clock only while this gateway can serve steps, so downtime never counts as an agent's idle time."""

import asyncio
from contextlib import suppress

from opsgym.errors import Unavailable
from opsgym_gateway.episodes.tool_client import ToolRouter
from opsgym_storage.redis.episodes import LiveEpisodes

_LONGEST_PERIOD = 2  # seconds
_SHORTEST_OUTAGE = 5  # seconds. A shorter gap between beats stops the clock too, but is not counted as an outage


class Heartbeat:
    def __init__(self, live: LiveEpisodes, tools: ToolRouter, idle_seconds: float) -> None:
        self._live = live
        self._tools = tools
        self._period = min(_LONGEST_PERIOD, idle_seconds / 8)
        self._shortest_outage = min(_SHORTEST_OUTAGE, idle_seconds)

    async def beat(self, *, after_outage: bool = False) -> None:
        with suppress(Unavailable):
            await self._live.refresh_room()
            await asyncio.gather(*(service.send([]) for service in self._tools.services.values()))
            await self._live.heartbeat(2 * self._period, 0 if after_outage else self._shortest_outage)

    async def keep_beating(self) -> None:
        while True:
            await self.beat()
            await asyncio.sleep(self._period)
