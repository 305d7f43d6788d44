"""Runs each tool call on the service that owns it, or in this process if that service has no URL."""

import asyncio
import logging
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httptools
from pydantic import BaseModel
from pydantic_core import from_json, to_json

from opsgym.errors import OpsgymError, Unavailable
from opsgym.settings import Settings
from opsgym_services.app import SERVICES
from opsgym_services.request_id import REQUEST_ID
from opsgym_services.tool import ToolCall, ToolError
from opsgym_storage.batching import Batcher


class _Reply:
    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.body = bytearray()
        self.is_whole = False

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self.is_whole = True


class KeepAliveConnection:
    def __init__(self, url: str, token: str) -> None:
        self._url = parts = urlsplit(url)
        self._head = (
            f"POST {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: application/json\r\nContent-Length: "
        ).encode()
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._turn = asyncio.Lock()

    async def post(self, body: bytes) -> tuple[int, bytearray]:
        """The reply's status and body. The request may be sent twice, so it must be safe to repeat."""
        async with self._turn:
            with suppress(ConnectionError):  # a kept-alive connection can close at any time
                return await self._exchange(body)
            return await self._exchange(body)

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
            self._streams = None

    async def _exchange(self, body: bytes) -> tuple[int, bytearray]:
        if self._streams is None or self._streams[1].is_closing():
            is_tls = self._url.scheme == "https"
            port = self._url.port or (443 if is_tls else 80)
            self._streams = await asyncio.open_connection(self._url.hostname, port, ssl=is_tls or None)
        (reader, writer), reply = self._streams, _Reply()
        try:
            writer.write(b"%b%d\r\n\r\n%b" % (self._head, len(body), body))
            while not reply.is_whole:
                if not (data := await reader.read(1 << 20)):
                    raise ConnectionError("it closed the connection")
                reply.parser.feed_data(data)
        except httptools.HttpParserError:
            raise ConnectionError("its answer is not HTTP") from None
        finally:
            if not reply.is_whole:  # the rest would pass for the answer to the next request
                self.close()
        return reply.parser.get_status_code(), reply.body


logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5


class ServiceClient:
    """One remote service. Concurrent calls share a request."""

    def __init__(self, name: str, url: str, token: str) -> None:
        self._name = name
        self._line = KeepAliveConnection(f"{url}/calls", token)
        self._calls = Batcher(self.send)

    def close(self) -> None:
        self._line.close()

    async def run(self, call: ToolCall) -> BaseModel | ToolError:
        answer = await self._calls.submit(
            to_json({"tool": call.tool.name, "input": call.input, "request_id": REQUEST_ID.get()})
        )
        if "refusal" in answer:
            return ToolError(answer["refusal"])
        if "error" in answer:
            logger.error("%s failed in the %s service: %s", call.tool.name, self._name, answer["error"])
            raise OpsgymError("tool_failed", f"The {self._name} service could not run {call.tool.name}.")
        return call.tool.output.validate_python(answer["output"])

    async def send(self, calls: list[bytes]) -> list[Any]:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                status, body = await self._line.post(b"[%b]" % b",".join(calls))
            if status == 200:
                return list(from_json(body))
            cause = "it refuses OPSGYM_SERVICE_TOKEN" if status == 401 else f"HTTP {status}"
        except (OSError, ValueError) as error:
            cause = str(error) or f"no answer in {_TIMEOUT_SECONDS} s"
        raise Unavailable("service_unavailable", f"The {self._name} service is unavailable: {cause}.")


def service_urls(settings: Settings) -> dict[str, str]:
    return {name: url for name in SERVICES if (url := getattr(settings, f"{name}_url"))}


class ToolRouter:
    def __init__(self, settings: Settings) -> None:
        self.services = {
            name: ServiceClient(name, url, settings.require("service_token"))
            for name, url in service_urls(settings).items()
        }

    def close(self) -> None:
        for service in self.services.values():
            service.close()

    async def run(self, call: ToolCall) -> BaseModel | ToolError:
        service = self.services.get(call.tool.service)
        return await service.run(call) if service else call.run()
