"""/ws. Each frame gets exactly one reply, because clients treat the next frame as the reply to their request."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from opsgym import registry
from opsgym.errors import Busy, Forbidden, InvalidInput, NotFound, OpsgymError, Unavailable
from opsgym.settings import Settings
from opsgym.types import Json
from opsgym_gateway import metrics
from opsgym_gateway.context import context_of
from opsgym_gateway.episodes.encoding import EncodedStep
from opsgym_gateway.http import draining, errors, parsing
from opsgym_gateway.openenv import mcp_tools, schemas
from opsgym_gateway.openenv.mount import EnvMount
from opsgym_gateway.openenv.session import OpenEnvAdapter, Session
from opsgym_storage.redis.sessions import SessionState

logger = logging.getLogger(__name__)

_TYPES = ("reset", "step", "state", "close")
_OBSERVATION = b'{"type":"observation","data":%b}'
_STRANGER_SECONDS = 10
_POLICY_VIOLATION, _TRY_AGAIN_LATER = 1008, 1013
_CODES = {"malformed_json": "INVALID_JSON", "unknown_type": "UNKNOWN_TYPE", "no_episode": "SESSION_ERROR"}
_KINDS = {
    InvalidInput: "VALIDATION_ERROR",
    Busy: "CAPACITY_REACHED",
    Forbidden: "SESSION_ERROR",
    NotFound: "SESSION_ERROR",
}


async def serve(socket: WebSocket, entrance: EnvMount) -> None:
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            with draining.DrainTracker() as watch:
                await _converse(socket, entrance, watch)
        except Forbidden as refusal:
            await _send(socket, _error(refusal))
            await socket.close(_POLICY_VIOLATION)


async def refuse(socket: WebSocket, error: OpsgymError) -> None:
    """A refused handshake would show only a 403, which reads as a bad key."""
    await socket.accept()
    with suppress(WebSocketDisconnect):
        await _await_first_request(socket)
        await _send(socket, _error(error))
        await socket.close(_TRY_AGAIN_LATER if isinstance(error, Busy) else _POLICY_VIOLATION)


async def _converse(socket: WebSocket, entrance: EnvMount, watch: draining.DrainTracker) -> None:
    """Each frame is admitted anew, so revoking a key also stops the sockets that it opened."""
    await _turn_away_strangers(socket)
    context, session = context_of(socket), socket.query_params.get("session_id")
    own: Session | None = None
    while True:
        try:
            text, done = await _receive(socket), None
        except WebSocketDisconnect as closed:
            if own and closed.code == draining.SERVICE_RESTART:
                with suppress(Unavailable):
                    await own.cut_off()
            raise
        try:
            caller = await context.authenticator.admit(socket.headers)
            if own is None or own.guest.caller.key != caller.key:  # a server's first key may be learnt a moment late
                own = Session(OpenEnvAdapter(socket, caller, entrance), SessionState())
            frame = _read(text, context.settings)
            if frame["type"] == "close":
                with suppress(Unavailable):
                    await own.leave()  # a session outlives its socket
                break
            reply, done = await _answer(await Session.of_session(own.guest, session) if session else own, frame)
        except Forbidden as refusal:
            if refusal.code != "trial_episode":
                raise
            reply = _error(refusal)
        except OpsgymError as error:
            reply = _error(error)
        except Exception:
            logger.exception("A frame could not be answered")
            reply = _error(errors.INTERNAL)
        await _send(socket, reply)
        if done is not None and watch.should_close(done):
            await socket.close(draining.SERVICE_RESTART)  # at once, before the client sends its next reset
            return
    await socket.close()


async def _turn_away_strangers(socket: WebSocket) -> None:
    try:
        context_of(socket).authenticator.identify(socket.headers)
    except Unavailable:
        pass
    except Forbidden:
        await _await_first_request(socket)
        raise


async def _await_first_request(socket: WebSocket) -> None:
    """A refusal answers the first request. Sent any sooner, older clients lose it or print the URL's secret."""
    with suppress(TimeoutError):
        await asyncio.wait_for(_receive(socket), _STRANGER_SECONDS)


async def _receive(socket: WebSocket) -> bytes:
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(message["code"])
    return bytes(message.get("bytes") or (message.get("text") or "").encode())


async def _send(socket: WebSocket, reply: bytes) -> None:
    await socket.send({"type": "websocket.send", "text": reply.decode()})


def _read(text: bytes, settings: Settings) -> Json:
    if len(text) > settings.max_body_bytes:
        raise parsing.too_large(settings.max_body_bytes)
    frame = parsing.decode(text, settings)
    kind = frame.get("type") if isinstance(frame, dict) else None
    if kind not in _TYPES:
        raise InvalidInput.unknown("type", kind, _TYPES)
    return dict(frame)


async def _answer(sitting: Session, frame: Json) -> tuple[bytes, bool | None]:
    """The reply, and whether the episode is over, if it was started or stepped. MCP requests come as steps too."""
    data = frame.get("data")
    if frame["type"] == "state":
        return to_json({"type": "state", "data": await sitting.guest.state(sitting.place.episode)}), None
    if frame["type"] == "reset":
        result = await sitting.reset({} if data is None else data)
        return _OBSERVATION % to_json(result), result["done"]
    kind = data.get("type") if isinstance(data, dict) else None
    if kind == "list_tools":
        return _OBSERVATION % to_json(
            schemas.result({"tools": await mcp_tools.list_tools(sitting)}, None, False, {})
        ), None
    played = await (_call_tool if kind == "call_tool" else Session.step)(sitting, data, frame.get("step"))
    return _OBSERVATION % schemas.stepped(played), played.done


async def _call_tool(sitting: Session, call: Any, number: Any) -> EncodedStep:
    played, value = await mcp_tools.call_tool(sitting, call.get("tool_name"), call.get("arguments"), number)
    observation = {"tool_name": call["tool_name"], "result": {"data": value}, "error": None}
    return played._replace(observation=to_json(observation))


def _error(error: OpsgymError) -> bytes:
    """`code` is the one that OpenEnv's server would give, and `reason` the REST API's."""
    metrics.socket_error(error.status)
    kinds = (code for kind, code in _KINDS.items() if isinstance(error, kind))
    code = _CODES.get(error.code) or next(kinds, "EXECUTION_ERROR")
    return to_json({"type": "error", "data": {"message": error.detail, "code": code, "reason": error.code}})


class WebSocketRouter:
    def __init__(self, app: ASGIApp, root_env: str | None) -> None:
        self._app = app
        self._root_env = root_env
        self._entrances: dict[str, EnvMount] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            await self._app(scope, receive, send)
        elif entrance := self._entrance_at(scope["path"]):
            await serve(WebSocket(scope, receive, send), entrance)
        else:
            names = ", ".join(registry.names())
            detail = f"There is no environment at this URL. End it with /envs/NAME, one of: {names}."
            await refuse(WebSocket(scope, receive, send), NotFound("unknown_environment", detail))

    def _entrance_at(self, path: str) -> EnvMount | None:
        """The path is /envs/NAME/PRESET/ws, with no preset for most, and with no name for the one at the root."""
        if path not in self._entrances:
            match path.split("/"):
                case ["", "envs", env, *inside, "ws"] if env in registry.names():
                    pass
                case ["", *inside, "ws"] if self._root_env:
                    env = self._root_env
                case _:
                    return None
            preset = "/".join(inside)
            if inside and preset not in registry.find(env).presets:
                return None
            self._entrances[path] = EnvMount(env, preset)
        return self._entrances[path]
