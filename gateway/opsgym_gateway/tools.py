"""Runs each tool call on the service that owns it, or in this process if that service has no URL."""

import asyncio
import logging
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from opsgym.errors import OpsgymError, Unavailable
from opsgym.settings import Settings
from opsgym_gateway.line import Line
from opsgym_services.app import SERVICES
from opsgym_services.request_id import REQUEST_ID
from opsgym_services.tool import ToolCall, ToolError
from opsgym_storage.batching import Batcher

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5


class Service:
    """One remote service. Concurrent calls share a request."""

    def __init__(self, name: str, url: str, token: str) -> None:
        self._name = name
        self._line = Line(f"{url}/calls", token)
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


class Tools:
    def __init__(self, settings: Settings) -> None:
        self.services = {
            name: Service(name, url, settings.require("service_token")) for name, url in service_urls(settings).items()
        }

    def close(self) -> None:
        for service in self.services.values():
            service.close()

    async def run(self, call: ToolCall) -> BaseModel | ToolError:
        service = self.services.get(call.tool.service)
        return await service.run(call) if service else call.run()
