"""One service over HTTP. `POST /calls` takes a list of calls and answers each on its own.

A call is `{tool, input, request_id}`. Its answer is `{output}`, `{refusal}`, or `{error}` if it could not run.
"""

import logging
import pkgutil
from importlib import import_module
from secrets import compare_digest
from typing import Any

from pydantic_core import from_json, to_json
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

import opsgym_services
from opsgym_services.request_id import REQUEST_ID
from opsgym_services.tool import Tool, ToolCall, ToolError

logger = logging.getLogger(__name__)

SERVICES = ("tracking", "inventory", "crm", "ticketing")


def tools_of(service: str) -> dict[str, Tool[...]]:
    """A tool says which service owns it, so it can live in any module of this package."""
    modules = pkgutil.walk_packages(opsgym_services.__path__, f"{opsgym_services.__name__}.")
    members = (each for module in modules for each in vars(import_module(module.name)).values())
    return {each.name: each for each in members if isinstance(each, Tool) and each.service == service}


def create_app(name: str, token: str) -> Starlette:
    tools = tools_of(name)
    credential = f"Bearer {token}".encode()

    def answer(call: Any) -> dict[str, Any]:
        try:
            REQUEST_ID.set(str(call.get("request_id", ""))[:128])
            tool = tools[call["tool"]]
            result = ToolCall(tool, vars(tool.input.model_validate(call["input"]))).run()
            logger.info("Ran %s", tool.name)
        except Exception as error:  # one bad call must not fail its batch
            logger.exception("A call to the %s service failed", name)
            return {"error": repr(error)}
        return {"refusal": str(result)} if isinstance(result, ToolError) else {"output": result}

    async def calls(request: Request) -> Response:
        if not compare_digest(request.headers.get("authorization", "").encode(), credential):
            return JSONResponse({"detail": "This service takes only OPSGYM_SERVICE_TOKEN."}, 401)
        try:
            answers = [answer(call) for call in from_json(await request.body())]
        except (ValueError, TypeError):
            return JSONResponse({"detail": "The body must be a JSON list of calls."}, 400)
        return Response(to_json(answers), media_type="application/json")

    async def health(request: Request) -> Response:
        return JSONResponse({"status": "healthy", "service": name})

    return Starlette(routes=[Route("/calls", calls, methods=["POST"]), Route("/health", health)])
