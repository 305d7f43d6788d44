"""A server that drains before it stops."""

import asyncio
import socket
import time

import uvicorn

_RETIRING_SECONDS = 1


class DrainingServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, drain_seconds: float) -> None:
        super().__init__(config)
        self._drain_seconds = drain_seconds

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._drain_seconds:
            await self._drain(sockets or [])
        await super().shutdown(sockets)

    async def _drain(self, listeners: list[socket.socket]) -> None:
        """Refuse new connections, which a proxy then takes elsewhere, and go on serving the open ones."""
        from opsgym_gateway.http.draining import DRAIN

        DRAIN.begun = self.server_state.lame_duck = True
        for server in self.servers:
            server.close()
        for listener in listeners:
            listener.close()
        # Closing a kept-alive connection could cross with its next request, so that one's reply says to close it.
        connections = self.server_state.connections
        for connection in list(connections):
            connection.retire(within=0)
        started = time.monotonic()
        while (waited := time.monotonic() - started) < self._drain_seconds and not self.force_exit:
            await asyncio.sleep(0.05)
            if not connections or (waited > _RETIRING_SECONDS and DRAIN.is_over()):
                return
