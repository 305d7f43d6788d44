"""/ws. Each frame gets exactly one reply, because clients treat the next frame as the reply to their request."""

import asyncio
import json
import logging
from contextlib import suppress
from typing import Any

from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from opsgym import registry
from opsgym.errors import Busy, Forbidden, InvalidInput, NotFound, OpsgymError, TooLarge, Unavailable
from opsgym.settings import Settings
from opsgym.types import Json
from opsgym_gateway import metrics
from opsgym_gateway.context import context_of
from opsgym_gateway.episodes.encoding import EncodedStep
from opsgym_gateway.http import draining, errors, parsing
from opsgym_gateway.http.admission import admission_of
from opsgym_gateway.lockstep import end_phase
from opsgym_gateway.openenv import mcp_tools, schemas
from opsgym_gateway.openenv.mount import EnvMount
from opsgym_gateway.openenv.session import OpenEnvAdapter, Session
from opsgym_storage.redis.sessions import SessionState

logger = logging.getLogger(__name__)

_TYPES = ("reset", "step", "state", "close")
_OBSERVATION = b'{"type":"observation","data":%b}'
_FIRST_FRAME_SECONDS = 10
_POLICY_VIOLATION, _TRY_AGAIN_LATER = 1008, 1013
_OPENENV_CODE_BY_CODE = {
    "malformed_json": "INVALID_JSON",
    "unknown_type": "UNKNOWN_TYPE",
    "no_episode": "SESSION_ERROR",
}
_OPENENV_CODE_BY_TYPE = {
    InvalidInput: "VALIDATION_ERROR",
    Busy: "CAPACITY_REACHED",
    Forbidden: "SESSION_ERROR",
    NotFound: "SESSION_ERROR",
}


async def serve(socket: WebSocket, mount: EnvMount) -> None:
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            await _require_identity(socket)
            with draining.DrainTracker() as drain:
                await admission_of(socket).lockstep.run(_answer_frames(socket, mount, drain))
        except Forbidden as denied:
            await _send(socket, _error(denied))
            await socket.close(_POLICY_VIOLATION)


async def reject(socket: WebSocket, error: OpsgymError) -> None:
    """Accept the socket in order to send the error. A rejected handshake shows only a 403, as a bad key would."""
    await socket.accept()
    with suppress(WebSocketDisconnect):
        await _await_first_request(socket)
        await _send(socket, _error(error))
        await socket.close(_TRY_AGAIN_LATER if isinstance(error, Busy) else _POLICY_VIOLATION)


async def _answer_frames(socket: WebSocket, mount: EnvMount, drain: draining.DrainTracker) -> None:
    client = _Client(socket, mount)
    while True:
        try:
            text = await _receive(socket)
        except WebSocketDisconnect as closed:
            if client.session and closed.code == draining.SERVICE_RESTART:
                with suppress(Unavailable):
                    await client.session.cut_off()
            raise
        reply, done = await client.answer(text)
        if reply is None:
            await socket.close()
            return
        await end_phase()
        await _send(socket, reply)
        if done is not None and drain.should_close(done):
            await socket.close(draining.SERVICE_RESTART)  # at once, before the client sends its next reset
            return
        del reply  # otherwise every idle socket would keep one


class _Client:
    """One socket's caller and session."""

    def __init__(self, socket: WebSocket, mount: EnvMount) -> None:
        self._socket = socket
        self._mount = mount
        self._context = context_of(socket)
        self._session_id = socket.query_params.get("session_id")
        self._keys_revision = -1
        self.session: Session | None = None

    async def answer(self, text: bytes) -> tuple[bytes | None, bool | None]:
        """What `_answer` gives, or an error as the reply. There is no reply to a request to close."""
        try:
            session = self._authenticated_session()
            await self._context.authenticator.charge(session.adapter.caller)
            frame, refusal = _parse_frame(text, self._context.settings)
            if frame["type"] == "close":
                with suppress(Unavailable):
                    await session.close()  # a session named by `session_id` stays open
                return None, None
            if self._session_id:
                session = await Session.load(session.adapter, self._session_id)
            return await _answer(session, frame, refusal)
        except OpsgymError as error:
            if isinstance(error, Forbidden) and error.code != "trial_episode":
                raise
            return _error(error), None
        except Exception:
            logger.exception("The gateway failed while answering a WebSocket frame")
            return _error(errors.INTERNAL), None

    def _authenticated_session(self) -> Session:
        """The key is checked again whenever the keys have been read again, so revoking it also stops its sockets."""
        authenticator = self._context.authenticator
        if self.session is None or self._keys_revision != authenticator.keys_revision:
            caller = authenticator.identify(self._socket.headers)
            self._keys_revision = authenticator.keys_revision
            # The caller changes when the gateway learns of the server's first key.
            if self.session is None or self.session.adapter.caller.key != caller.key:
                self.session = Session(OpenEnvAdapter(self._socket, caller, self._mount), SessionState())
        return self.session


async def _require_identity(socket: WebSocket) -> None:
    try:
        context_of(socket).authenticator.identify(socket.headers)
    except Unavailable:
        pass
    except Forbidden:
        await _await_first_request(socket)
        raise


async def _await_first_request(socket: WebSocket) -> None:
    """An error must answer the first request. If it comes sooner, older clients lose it or print the URL's key."""
    with suppress(TimeoutError):
        await asyncio.wait_for(_receive(socket), _FIRST_FRAME_SECONDS)


async def _receive(socket: WebSocket) -> bytes:
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(message["code"])
    return bytes(message.get("bytes") or (message.get("text") or "").encode())


async def _send(socket: WebSocket, reply: bytes) -> None:
    await socket.send({"type": "websocket.send", "text": reply.decode()})


def _parse_frame(text: bytes, settings: Settings) -> tuple[Json, InvalidInput | None]:
    """The frame, and the error if it is a plain step whose action breaks a limit. Any other error is raised."""
    if len(text) > settings.max_body_bytes:
        raise parsing.too_large(settings.max_body_bytes)
    try:
        frame = parsing.decode(text, settings)
    except InvalidInput as refusal:
        with suppress(ValueError, RecursionError):
            if _is_plain_step(frame := json.loads(text)):
                return frame, refusal
        raise
    kind = frame.get("type") if isinstance(frame, dict) else None
    if kind not in _TYPES:
        raise InvalidInput.unknown("type", kind, _TYPES)
    return dict(frame), None


def _is_plain_step(frame: Any) -> bool:
    """A step as OpenEnv's generic client sends it: a JSON object with no step number, and not an MCP request."""
    match frame:
        case {"type": "step", "data": dict(data)}:
            return frame.get("step") is None and data.get("type") not in ("list_tools", "call_tool")
    return False


async def _answer(session: Session, frame: Json, refusal: InvalidInput | None) -> tuple[bytes, bool | None]:
    """The reply, and after a reset or step whether the episode is over. MCP tool requests arrive as steps."""
    data = frame.get("data")
    if frame["type"] == "state":
        return to_json({"type": "state", "data": await session.adapter.state(session.state.episode)}), None
    if frame["type"] == "reset":
        result = await session.reset({} if data is None else data)
        return _OBSERVATION % to_json(result), result["done"]
    kind = data.get("type") if isinstance(data, dict) else None
    if kind == "list_tools":
        tools = await mcp_tools.list_tools(session)
        return _OBSERVATION % to_json(schemas.result({"tools": tools}, None, False, {})), None
    if kind == "call_tool":
        step = await _call_tool(session, data, frame.get("step"))
    else:
        step = await _step(session, frame, refusal)
    return _OBSERVATION % schemas.encoded_result(step), step.done


async def _step(session: Session, frame: Json, refusal: InvalidInput | None) -> EncodedStep:
    """A plain step that is no action costs a step. Bridges send a model's reply as it is, and give up at an error."""
    if refusal is None:
        try:
            return await session.step(frame.get("data"), frame.get("step"))
        except InvalidInput as error:
            if isinstance(error, TooLarge) or not _is_plain_step(frame):
                raise
            refusal = error
    return await session.adapter.invalid_step(session.episode, frame["data"], refusal)


async def _call_tool(session: Session, call: Any, number: Any) -> EncodedStep:
    step, value = await mcp_tools.call_tool(session, call.get("tool_name"), call.get("arguments"), number)
    observation = {"tool_name": call["tool_name"], "result": {"data": value}, "error": None}
    return step._replace(observation=to_json(observation))


def _error(error: OpsgymError) -> bytes:
    """`code` is OpenEnv's error code, and `reason` is the REST API's."""
    metrics.record_socket_error(error.status)
    kinds = (code for kind, code in _OPENENV_CODE_BY_TYPE.items() if isinstance(error, kind))
    code = _OPENENV_CODE_BY_CODE.get(error.code) or next(kinds, "EXECUTION_ERROR")
    return to_json({"type": "error", "data": {"message": error.detail, "code": code, "reason": error.code}})


class WebSocketRouter:
    """Routes WebSockets without FastAPI, under which each would hold thirty coroutines for as long as it is open."""

    def __init__(self, app: ASGIApp, root_env: str | None) -> None:
        self._app = app
        self._root_env = root_env
        self._mounts: dict[str, EnvMount] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            await self._app(scope, receive, send)
        elif mount := self._mount_at(scope["path"]):
            await serve(WebSocket(scope, receive, send), mount)
        else:
            names = ", ".join(registry.names())
            detail = f"There is no environment at this URL. End it with /envs/NAME, one of: {names}."
            await reject(WebSocket(scope, receive, send), NotFound("unknown_environment", detail))

    def _mount_at(self, path: str) -> EnvMount | None:
        """The path is /envs/NAME[/PRESET]/ws, or [/PRESET]/ws for the environment at the root."""
        if path not in self._mounts:
            match path.split("/"):
                case ["", "envs", env, *segments, "ws"] if env in registry.names():
                    pass
                case ["", *segments, "ws"] if self._root_env:
                    env = self._root_env
                case _:
                    return None
            preset = "/".join(segments)
            if segments and preset not in registry.find(env).presets:
                return None
            self._mounts[path] = EnvMount(env, preset)
        return self._mounts[path]
