"""/mcp: JSON-RPC, as standard MCP over streamable HTTP and as OpenEnv's MCP client speaks it.

The official SDK's server (mcp 2.4) does not fit. It either keeps each session in one process, or issues no session id,
and then a host that relies on its session cannot play. It also needs mcp 2, which cannot be installed beside
openenv 0.10. The SDK's client tests this module, in tests/peers.
"""

from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, StrictInt, StrictStr, ValidationError

from opsgym.errors import Busy, Forbidden, InvalidInput, NotFound, OpsgymError, TooLarge
from opsgym.types import Json
from opsgym_gateway.auth import AnyKey, any_key
from opsgym_gateway.http import errors
from opsgym_gateway.http.openapi import PROBLEM_CONTENT, body_of, parameter
from opsgym_gateway.http.parsing import read_json, reply
from opsgym_gateway.openenv import mcp_host, mcp_tools, mcp_versions
from opsgym_gateway.openenv.session import OpenEnvAdapter, Session
from opsgym_storage.redis.sessions import SessionState

router = APIRouter(tags=["MCP"])

_SESSION = "Mcp-Session-Id"
_BAD_JSON, _BAD_ENVELOPE, _NO_METHOD, _BAD_PARAMS, _INTERNAL, _CAPACITY = -32700, -32600, -32601, -32602, -32603, -32000


class JsonRpcRequest(BaseModel):
    jsonrpc: Literal["2.0"]
    method: str
    params: Json | None = None
    id: StrictStr | StrictInt | None = None


class JsonRpcReply(BaseModel):
    """It has `result` or `error`."""

    jsonrpc: Literal["2.0"]
    id: str | int | None
    result: Json | None = None
    error: Json | None = None


_IN_SESSION = {"parameters": [parameter(_SESSION, "header", "From the reply to `initialize`.")]}
_REPLIES: dict[int | str, Json] = {
    202: {"description": "The notification was accepted"},
    **{status: {"model": JsonRpcReply} for status in (200, 400, 401, 404, 413)},
    403: {"model": JsonRpcReply, "content": PROBLEM_CONTENT},
}


@router.post("/mcp", responses=_REPLIES, openapi_extra=body_of(JsonRpcRequest) | _IN_SESSION)
async def call_mcp(request: Request) -> Response:
    """An MCP host starts with `initialize` or `server/discover`, and OpenEnv's client with `openenv/session/create`."""
    bad_request = _failure(None, _BAD_ENVELOPE, "Send one JSON-RPC 2.0 request, with `jsonrpc`, `method` and `id`.")
    try:
        body = await read_json(request)
    except InvalidInput as error:
        body = None
        bad_request = _failure(None, _BAD_JSON, error.detail, error.status if isinstance(error, TooLarge) else 200)
    if body == {}:  # `openenv validate` probes with this body, and cannot send a key
        return bad_request
    try:
        adapter = OpenEnvAdapter(request, await any_key(request))
    except Forbidden as denied:  # MCP hosts show the message of a JSON-RPC error, but not a problem document
        given = body.get("id") if isinstance(body, dict) else None
        response = _failure(given if type(given) in (str, int) else None, _BAD_ENVELOPE, denied.detail, denied.status)
        response.headers.update(errors.headers_for(denied))
        return response
    try:
        call = JsonRpcRequest.model_validate(body)
    except ValidationError:
        return bad_request
    try:
        version = mcp_versions.version_of(request.headers, call.method, call.params or {})
    except mcp_versions.ProtocolError as broken:
        return reply({"jsonrpc": "2.0", "id": call.id, "error": broken.error}, 400)
    if call.id is None and call.method.startswith("notifications/"):
        return Response(status_code=202)
    stateless, session_id = version == mcp_versions.STATELESS, request.headers.get(_SESSION)
    try:
        if stateless:
            return await _answer_stateless(adapter, call, request.cookies)
        return await _answer_in_session(adapter, call, session_id)
    except OpsgymError as error:
        if error.code == "unknown_method":
            return _failure(call.id, _NO_METHOD, error.detail, 404 if stateless else 200)
        # A 404 tells an MCP host to start a new session.
        status = 404 if session_id and error.code == "unknown_session" else 200
        code = _CAPACITY if isinstance(error, Busy) else _BAD_PARAMS if error.status < 500 else _INTERNAL
        return _failure(call.id, code, error.detail, status)


@router.delete("/mcp", status_code=204, openapi_extra=_IN_SESSION)
async def close_mcp_session(request: Request, caller: AnyKey) -> None:
    """End the session that the Mcp-Session-Id header names."""
    session = await Session.load(OpenEnvAdapter(request, caller), request.headers.get(_SESSION, ""))
    await session.close()


async def _answer_stateless(adapter: OpenEnvAdapter, call: JsonRpcRequest, cookies: dict[str, str]) -> Response:
    """The official client picks this revision by itself, so a program that names no episode must still play.

    The revision has no sessions, but that client keeps cookies, so a cookie names one.
    """
    mount, params, session = adapter.mount, call.params or {}, Session(adapter, SessionState())
    cookie, opened = f"{mount.cookie_name}_mcp", None
    match call.method:
        case "server/discover":
            result = mcp_versions.discover_result(mount)
        case "tools/list":
            result = {"tools": await mcp_host.list_tools(session), **mcp_versions.CACHE_HINTS}
        case "tools/call":
            if cookie in cookies:
                with suppress(NotFound):
                    session = await Session.load(adapter, cookies[cookie])
            if params.get("name") == "start_episode" and session.id is None:
                opened = await adapter.context.sessions.open(adapter.caller.scope, adapter.caller.project)
                session = Session(adapter, SessionState(), opened)
            result = await mcp_host.call_tool(session, params.get("name"), params.get("arguments"))
        case _:
            raise NotFound.unknown("method", call.method, ("server/discover", "tools/list", "tools/call"))
    response = _success(call.id, mcp_versions.stateless_result(mount, result))
    if opened:
        response.set_cookie(cookie, opened, httponly=True, samesite="strict")
    return response


async def _answer_in_session(adapter: OpenEnvAdapter, call: JsonRpcRequest, host_session: str | None) -> Response:
    """A host names its session in a header, and OpenEnv's client in the parameters."""
    params, sessions = call.params or {}, adapter.context.sessions
    if call.method == "initialize":
        response = _success(call.id, mcp_versions.initialize_result(adapter.mount, params.get("protocolVersion")))
        response.headers[_SESSION] = await sessions.open(adapter.caller.scope, adapter.caller.project)
        return response
    if call.method == "openenv/session/create":
        return _success(call.id, {"session_id": await sessions.open(adapter.caller.scope, adapter.caller.project)})

    session_id = host_session or params.get("session_id")
    session = await Session.load(adapter, str(session_id)) if session_id else Session(adapter, SessionState())
    name, arguments = params.get("name"), params.get("arguments")
    match call.method:
        case "ping":
            return _success(call.id, {})
        case "tools/list":
            return _success(call.id, {"tools": await (mcp_host if host_session else mcp_tools).list_tools(session)})
        case "tools/call" | "openenv/session/close" if not session_id:
            detail = f"There is no session. Send `initialize`, and then the {_SESSION} header that it answers with."
            raise InvalidInput("no_session", detail)
        case "tools/call" if host_session:
            return _success(call.id, await mcp_host.call_tool(session, name, arguments))
        case "tools/call":
            return _success(call.id, {"data": (await mcp_tools.call_tool(session, name, arguments))[1]})
        case "openenv/session/close":
            await session.close()
            return _success(call.id, {"session_id": session_id, "closed": True})
    raise NotFound.unknown("method", call.method, ("initialize", "ping", "tools/list", "tools/call"))


def _success(call_id: Any, result: Json) -> Response:
    return reply({"jsonrpc": "2.0", "id": call_id, "result": result})


def _failure(call_id: Any, code: int, message: str, status: int = 200) -> Response:
    return reply({"jsonrpc": "2.0", "id": call_id, "error": {"code": code, "message": message}}, status)
