"""The fast path for WebSocket frames gives what uvicorn's own protocol gives, however the bytes arrive."""

import asyncio
from itertools import pairwise
from unittest.mock import Mock

import uvicorn
from hypothesis import example, given, settings
from hypothesis import strategies as st
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from uvicorn.server import ServerState
from websockets.frames import Frame, Opcode

from opsgym_cli.server.fast_frames import FastTextProtocol

HANDSHAKE = (
    b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
FRAME = Frame(Opcode.TEXT, b"inner").serialize(mask=True)


async def echo(scope, receive, send):
    await receive()
    await send({"type": "websocket.accept"})
    while (message := await receive())["type"] == "websocket.receive":
        await send(message | {"type": "websocket.send"})


CONFIG = uvicorn.Config(echo, log_config=None, ws_max_size=1 << 14, ws_ping_interval=None)


async def answers(protocol_type, reads):
    """What the server writes after the handshake, and whether it closes the connection."""
    transport, written = Mock(get_extra_info=lambda *_: None), []
    transport.write, transport.is_closing = written.append, lambda: transport.close.called
    protocol = protocol_type(CONFIG, ServerState(), {})
    protocol.connection_made(transport)
    for data in (HANDSHAKE, *reads):
        if not transport.is_closing():
            protocol.data_received(data)
        for _ in range(3):
            await asyncio.sleep(0)
    return b"".join(written[1:]), transport.is_closing()


payloads = st.sampled_from([b"", b"\xff", "é".encode(), *(b"x" * n for n in (125, 126, 16_000, 17_000, 70_000))])
frames = st.builds(
    lambda opcode, payload, is_last, mask: Frame(opcode, payload, is_last).serialize(mask=mask),
    st.sampled_from([Opcode.TEXT] * 5 + [Opcode.BINARY, Opcode.CONT]),
    payloads | st.text().map(str.encode),
    st.sampled_from([True] * 5 + [False]),
    st.sampled_from([True] * 20 + [False]),
) | st.sampled_from([Frame(each, b"").serialize(mask=True) for each in (Opcode.PING, Opcode.CLOSE)])


@settings(max_examples=60)
@given(st.lists(frames, max_size=5), st.sets(st.integers(1, 150), max_size=2))
@example([b"\x82" + bytes([0x80 + len(FRAME)]) + bytes(4) + FRAME], {6})  # a payload that looks like a frame
@example([Frame(Opcode.TEXT, b"", False).serialize(mask=True), FRAME], set())  # a new message inside another
def test_any_frames_get_the_same_answers(sent, cuts):
    reads = [frame[start:end] for frame in sent for start, end in pairwise([0, *sorted(cuts), None]) if frame[start:]]
    assert asyncio.run(answers(FastTextProtocol, reads)) == asyncio.run(answers(WebSocketsSansIOProtocol, reads))
