"""One service over HTTP. `POST /calls` takes a call on each line, and answers each on a line of its own.

A call is `TOOL REQUEST_ID JSON`. Its answer is `output JSON`, `refusal JSON` (a `ToolError`) or `error JSON` (a crash).
Lines let both sides validate each value straight from its text, which is quicker than parsing a list first.
In a trace, a comma and the call's W3C `traceparent` follow the request's id.
"""

import asyncio
import logging
from collections.abc import Mapping
from secrets import compare_digest

from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from opsgym_services import tracing
from opsgym_services.request_id import REQUEST_ID
from opsgym_services.tool import Tool, ToolCall, ToolError, ToolResult

logger = logging.getLogger(__name__)


def create_app(name: str, tools: Mapping[str, Tool[...]], token: str) -> Starlette:
    credential = f"Bearer {token}".encode()

    def succeeded(call: ToolCall, result: ToolResult) -> bytes:
        answer = b"refusal " + to_json(str(result)) if isinstance(result, ToolError) else b"output " + to_json(result)
        logger.info("Ran %s", call.tool.name)
        return answer

    def failed(error: Exception) -> bytes:
        """A failed call gets an answer of its own, so the rest of its batch still succeeds."""
        logger.error("A call to the %s service failed", name, exc_info=error)
        return b"error " + to_json(repr(error))

    async def answer_from_thread(call: ToolCall) -> bytes:
        try:
            return succeeded(call, await call.run_in_thread())
        except Exception as error:
            return failed(error)

    def start(line: bytes) -> bytes | asyncio.Task[bytes]:
        """A quick tool's answer, or the task that runs any other tool."""
        try:
            tool_name, ids, arguments = line.split(b" ", 2)
            request_id, _, traceparent = ids.partition(b",")
            REQUEST_ID.set(request_id[:128].decode())
            tool = tools[tool_name.decode()]
            call = ToolCall(tool, vars(tool.input.model_validate_json(arguments)))
            if tracing.tracer:
                call = tracing.tracer.traced(call, traceparent.decode())
            return succeeded(call, call.run()) if tool.quick else asyncio.create_task(answer_from_thread(call))
        except Exception as error:
            return failed(error)

    async def calls(request: Request) -> Response:
        if not compare_digest(request.headers.get("authorization", "").encode(), credential):
            return JSONResponse({"detail": "This service takes only OPSGYM_SERVICE_TOKEN."}, 401)
        started = [start(line) for line in (await request.body()).splitlines()]
        answers = [each if isinstance(each, bytes) else await each for each in started]
        return Response(b"\n".join(answers), media_type="text/plain")

    async def health(request: Request) -> Response:
        return JSONResponse({"status": "healthy", "service": name})

    return Starlette(routes=[Route("/calls", calls, methods=["POST"]), Route("/health", health)])
