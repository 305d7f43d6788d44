"""Runs each service call on the service that owns its tool, or in this process if that service has no URL."""

import asyncio
import logging
from collections import defaultdict
from typing import Any

from pydantic_core import from_json, to_json

from opsgym.episode import ServiceCalls
from opsgym.errors import OpsgymError, Unavailable
from opsgym.settings import Settings
from opsgym_gateway.episodes.http_client import HttpClient
from opsgym_services import tracing
from opsgym_services.request_id import REQUEST_ID
from opsgym_services.tool import ToolCall, ToolError, ToolResult
from opsgym_storage.batching import Batcher

logger = logging.getLogger(__name__)

_QUICK_TIMEOUT_SECONDS = 5
_SLOW_TIMEOUT_SECONDS = 25  # under the 30 s after which opsgym's client and workers give up on the step
_KINDS = (b"output ", b"refusal ", b"error ")
_CAUSES = {200: "its answer is not a tool service's", 401: "it refuses OPSGYM_SERVICE_TOKEN"}
_MAX_REQUESTS_PER_TOOL = 128  # each holds a connection


class ServiceClient:
    """One remote service. Calls to quick tools share a request. Any other call has its own, so it delays no other."""

    def __init__(self, name: str, url: str, token: str) -> None:
        self._name = name
        self._http = HttpClient(f"{url}/calls", token)
        self._quick_calls = Batcher(self.send)
        self._slots = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(_MAX_REQUESTS_PER_TOOL))

    def close(self) -> None:
        self._http.close()

    async def run(self, call: ToolCall) -> ToolResult:
        tool, request_id = call.tool, REQUEST_ID.get()
        if tracing.tracer:  # a request mixes episodes, so each call carries its own trace
            request_id += f",{tracing.context().get('traceparent', '')}"
        line = b"%b %b %b" % (tool.name.encode(), request_id.encode(), to_json(call.input))
        # The timeout of a slow call needs a task, which a step in a `Lockstep` does not have.
        sent = self._quick_calls.submit(line) if tool.quick else asyncio.create_task(self._send_alone(tool.name, line))
        kind, _, value = (await sent).partition(b" ")
        if kind == b"output":
            return tool.output.validate_json(value)
        if kind == b"refusal":
            return ToolError(from_json(value))
        logger.error("%s failed in the %s service: %s", tool.name, self._name, from_json(value))
        raise OpsgymError("tool_failed", f"The {self._name} service could not run {tool.name}.")

    async def _send_alone(self, tool_name: str, line: bytes) -> bytes:
        async with self._slots[tool_name]:
            [answer] = await self.send([line], _SLOW_TIMEOUT_SECONDS)
        return answer

    async def send(self, calls: list[bytes], seconds: float = _QUICK_TIMEOUT_SECONDS) -> list[bytes]:
        """One request. With no calls, it checks that the service is up and accepts the token."""
        try:
            async with asyncio.timeout(seconds):
                status, body = await self._http.post(b"\n".join(calls))
            answers = bytes(body).splitlines()
            if status == 200 and len(answers) == len(calls) and all(each.startswith(_KINDS) for each in answers):
                return answers
            cause = _CAUSES.get(status, f"HTTP {status}")
        except (OSError, ValueError) as error:
            cause = str(error) or f"no answer in {seconds} s"
        raise Unavailable("service_unavailable", f"The {self._name} service is unavailable: {cause}.")


class ToolRouter:
    def __init__(self, settings: Settings) -> None:
        self.services = {
            name: ServiceClient(name, url, settings.require("service_token"))
            for name, url in settings.service_urls().items()
        }

    def close(self) -> None:
        for service in self.services.values():
            service.close()

    async def run(self, calls: ServiceCalls) -> Any:
        """Like `opsgym.episode.run_calls`, but the calls of a list run concurrently."""
        if isinstance(calls, list):
            return await asyncio.gather(*map(self.run, calls))
        if calls is None:
            return None
        if service := self.services.get(calls.tool.service):
            return await service.run(calls)
        if tracing.tracer:
            calls = tracing.tracer.traced(calls, tracing.context().get("traceparent"))
        return calls.run() if calls.tool.quick else await calls.run_in_thread()
