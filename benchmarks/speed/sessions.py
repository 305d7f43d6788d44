"""One client of each protocol. They are kept light, since the load shares its cores with what it measures."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Protocol

import aiohttp
import httptools
from pydantic_core import from_json, to_json

from benchmarks.speed.scripts import TASK
from benchmarks.speed.servers import Server
from opsgym.types import Json


class Refused(Exception):
    def __init__(self, status: int | str, retry_after: int = 0) -> None:
        self.status, self.retry_after = status, retry_after


class Session(Protocol):
    async def reset(self, seed: int) -> None: ...

    async def step(self, action: Json, number: int) -> Json: ...


class Socket:
    """OpenEnv's WebSocket protocol."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket

    async def reset(self, seed: int) -> None:
        await self._ask("reset", {"task": TASK, "split": "test", "seed": seed})

    async def step(self, action: Json, number: int) -> Json:
        return await self._ask("step", action)

    async def _ask(self, kind: str, data: Json) -> Any:
        await self._socket.send_frame(to_json({"type": kind, "data": data}), aiohttp.WSMsgType.TEXT)
        reply = from_json(await self._socket.receive_str())
        if reply["type"] == "error":
            raise Refused(reply["data"]["code"])
        return reply["data"]


@asynccontextmanager
async def socket(server: Server) -> AsyncIterator[Socket]:
    headers = {"Authorization": f"Bearer {server.key}"}
    async with (
        aiohttp.ClientSession(headers=headers) as http,
        http.ws_connect(f"http://127.0.0.1:{server.port}{server.prefix}/ws") as opened,
    ):
        yield Socket(opened)


def start_of(seed: int) -> Json:
    return {"env": "logistics", "task": TASK, "split": "test", "seed": seed}


class Rest(asyncio.Protocol):
    """opsgym's REST API on one kept-alive connection. aiohttp would cost more than a bare route does."""

    episode = ""

    def __init__(self, server: Server) -> None:
        self._headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {server.key}\r\nContent-Type: application/json"
        self._parser = httptools.HttpResponseParser(self)

    async def reset(self, seed: int) -> None:
        self.episode = (await self.post("/v1/episodes", start_of(seed)))["id"]

    async def step(self, action: Json, number: int) -> Json:
        return await self.post(f"/v1/episodes/{self.episode}/steps", {"action": action, "step": number})

    async def post(self, path: str, document: Json) -> Any:
        self._body, self._retry_after, body = bytearray(), 0, to_json(document)
        self._reply: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        head = f"POST {path} HTTP/1.1\r\n{self._headers}\r\nContent-Length: {len(body)}\r\n\r\n"
        self._transport.write(head.encode() + body)
        if (status := await self._reply) >= 300:
            raise Refused(status, self._retry_after)
        return from_json(self._body)

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        if hasattr(self, "_reply") and not self._reply.done():
            self._reply.set_exception(ConnectionError("The server closed the connection."))

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_header(self, name: bytes, value: bytes) -> None:
        if name == b"retry-after":
            self._retry_after = int(value)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        self._reply.set_result(self._parser.get_status_code())


@asynccontextmanager
async def rest(server: Server) -> AsyncIterator[Rest]:
    transport, session = await asyncio.get_running_loop().create_connection(
        lambda: Rest(server), "127.0.0.1", server.port
    )
    try:
        yield session
    finally:
        transport.close()
