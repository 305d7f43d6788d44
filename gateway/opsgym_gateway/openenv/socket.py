"""/ws: one reply for each frame, and nothing unasked, since clients take the next frame for their reply."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic_core import to_json

from opsgym import registry
from opsgym.errors import Busy, Forbidden, InvalidInput, NotFound, OpsgymError, Unavailable
from opsgym.types import Json
from opsgym_gateway import bodies, draining, metrics, problems
from opsgym_gateway.context import context_of
from opsgym_gateway.openenv import shapes, tools
from opsgym_gateway.openenv.player import Player
from opsgym_gateway.openenv.seat import Seat
from opsgym_storage.sessions import Place

logger = logging.getLogger(__name__)
router = APIRouter()

_TYPES = ("reset", "step", "state", "close")
_STRANGER_SECONDS = 10
_NORMAL, _POLICY_VIOLATION, _TRY_AGAIN_LATER = 1000, 1008, 1013
_CODES = {"malformed_json": "INVALID_JSON", "unknown_type": "UNKNOWN_TYPE", "no_episode": "SESSION_ERROR"}
_KINDS = {
    InvalidInput: "VALIDATION_ERROR",
    Busy: "CAPACITY_REACHED",
    Forbidden: "SESSION_ERROR",
    NotFound: "SESSION_ERROR",
}


@router.websocket("/ws")
async def serve(socket: WebSocket) -> None:
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            with draining.Watch() as watch:
                # A task of its own, or each frame would wake the thirty coroutines of FastAPI's that lie above.
                code = await asyncio.create_task(_converse(socket, watch))
        except Forbidden as refusal:
            await _send(socket, _error(refusal))
            await socket.close(_POLICY_VIOLATION)
        else:
            await socket.close(code)


async def misdirect(socket: WebSocket) -> None:
    """Where no environment is served."""
    detail = f"There is no environment at this URL. End it with /envs/NAME, one of: {', '.join(registry.names())}."
    await refuse(socket, NotFound("unknown_environment", detail))


async def refuse(socket: WebSocket, error: OpsgymError) -> None:
    """A refused handshake would show only a 403, which reads as a bad key."""
    await socket.accept()
    with suppress(WebSocketDisconnect):
        await _await_first_request(socket)
        await _send(socket, _error(error))
        await socket.close(_TRY_AGAIN_LATER if isinstance(error, Busy) else _POLICY_VIOLATION)


async def _converse(socket: WebSocket, watch: draining.Watch) -> int:
    """The code to close with. Each frame is admitted anew, so revoking a key also stops the sockets that it opened."""
    await _turn_away_strangers(socket)
    context, session, place = context_of(socket), socket.query_params.get("session_id"), Place()
    while True:
        text = await _receive(socket)
        try:
            player = Player(socket, await context.access.admit(socket.headers))
            frame = _read(text, player)
            if frame["type"] == "close":
                with suppress(Unavailable):
                    await Seat(player, place).leave()  # a session outlives its socket
                return _NORMAL
            seat = await Seat.of_session(player, session) if session else Seat(player, place)
            reply = await _answer(seat, frame)
            place = place if session else seat.place
        except Forbidden as refusal:
            if refusal.code != "trial_episode":
                raise
            reply = _error(refusal)
        except OpsgymError as error:
            reply = _error(error)
        except Exception:
            logger.exception("A frame could not be answered")
            reply = _error(problems.INTERNAL)
        await _send(socket, reply)
        if reply["type"] == "observation" and watch.should_close(reply["data"]["done"]):
            return draining.SERVICE_RESTART


async def _turn_away_strangers(socket: WebSocket) -> None:
    try:
        context_of(socket).access.identify(socket.headers)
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
        raise WebSocketDisconnect
    return bytes(message.get("bytes") or (message.get("text") or "").encode())


async def _send(socket: WebSocket, reply: Json) -> None:
    await socket.send_text(to_json(reply).decode())


def _read(text: bytes, player: Player) -> Json:
    settings = player.context.settings
    if len(text) > settings.max_body_bytes:
        raise bodies.too_large(settings.max_body_bytes)
    frame = bodies.decode(text, settings)
    kind = frame.get("type") if isinstance(frame, dict) else None
    if kind not in _TYPES:
        raise InvalidInput.unknown("type", kind, _TYPES)
    return dict(frame)


async def _answer(seat: Seat, frame: Json) -> Json:
    data = frame.get("data")
    if frame["type"] == "state":
        return {"type": "state", "data": await seat.player.state(seat.place.episode)}
    if frame["type"] == "reset":
        return {"type": "observation", "data": await seat.reset({} if data is None else data)}
    return {"type": "observation", "data": await _step(seat, data, frame.get("step"))}


async def _step(seat: Seat, action: Any, number: Any) -> Json:
    """OpenEnv's MCP clients send their requests as steps too."""
    kind = action.get("type") if isinstance(action, dict) else None
    if kind == "list_tools":
        return shapes.result({"tools": await tools.list_tools(seat)}, None, False, {})
    if kind != "call_tool":
        reply = await seat.step(action, number)
        return shapes.stepped(reply, reply.observation)
    reply, value = await tools.call_tool(seat, action.get("tool_name"), action.get("arguments"), number)
    return shapes.stepped(reply, {"tool_name": action["tool_name"], "result": {"data": value}, "error": None})


def _error(error: OpsgymError) -> Json:
    """`code` is the one that OpenEnv's server would give, and `reason` the REST API's."""
    metrics.socket_error(error.status)
    kinds = (code for kind, code in _KINDS.items() if isinstance(error, kind))
    code = _CODES.get(error.code) or next(kinds, "EXECUTION_ERROR")
    return {"type": "error", "data": {"message": error.detail, "code": code, "reason": error.code}}
