"""One service over HTTP. `POST /calls` takes a list of calls and answers each one separately.

A call is `{tool, input, request_id}`. Its answer is `{output}`, `{refusal}` (a `ToolError`) or `{error}` (a crash).
"""

import asyncio
import logging
from collections.abc import Mapping
from secrets import compare_digest
from typing import Any

from pydantic_core import from_json, to_json
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from opsgym_services.request_id import REQUEST_ID
from opsgym_services.tool import Tool, ToolCall, ToolError, ToolResult

logger = logging.getLogger(__name__)


def create_app(name: str, tools: Mapping[str, Tool[...]], token: str) -> Starlette:
    credential = f"Bearer {token}".encode()

    def succeeded(call: ToolCall, result: ToolResult) -> bytes:
        answer = to_json({"refusal": str(result)} if isinstance(result, ToolError) else {"output": result})
        logger.info("Ran %s", call.tool.name)
        return answer

    def failed(error: Exception) -> bytes:
        """A failed call gets an answer of its own, so the rest of its batch still succeeds."""
        logger.error("A call to the %s service failed", name, exc_info=error)
        return to_json({"error": repr(error)})

    async def answer_from_thread(call: ToolCall) -> bytes:
        try:
            return succeeded(call, await call.run_in_thread())
        except Exception as error:
            return failed(error)

    def start(request: Any) -> bytes | asyncio.Task[bytes]:
        """A quick tool's answer, or the task that runs any other tool."""
        try:
            REQUEST_ID.set(str(request.get("request_id", ""))[:128])
            tool = tools[request["tool"]]
            call = ToolCall(tool, vars(tool.input.model_validate(request["input"])))
            return succeeded(call, call.run()) if tool.quick else asyncio.create_task(answer_from_thread(call))
        except Exception as error:
            return failed(error)

    async def calls(request: Request) -> Response:
        if not compare_digest(request.headers.get("authorization", "").encode(), credential):
            return JSONResponse({"detail": "This service takes only OPSGYM_SERVICE_TOKEN."}, 401)
        try:
            started = [start(each) for each in from_json(await request.body())]
        except (ValueError, TypeError):
            return JSONResponse({"detail": "The body must be a JSON list of calls."}, 400)
        answers = [each if isinstance(each, bytes) else await each for each in started]
        return Response(b"[%b]" % b",".join(answers), media_type="application/json")

    async def health(request: Request) -> Response:
        return JSONResponse({"status": "healthy", "service": name})

    return Starlette(routes=[Route("/calls", calls, methods=["POST"]), Route("/health", health)])
