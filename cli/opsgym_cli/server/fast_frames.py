"""Uvicorn's WebSocket protocol, with a fast path for a text message that is one frame and arrives in one read."""

import struct
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.protocol import State

_WHOLE_TEXT = 0x81  # a frame's first byte: it is text, and the last of its message
_MASKED = 0x80
_LENGTH_FOLLOWS = 126  # in place of the length, which is then in the next two bytes
_LONG_HEADER = struct.Struct("!BBH")


class FastTextProtocol(WebSocketsSansIOProtocol):
    """Any other frame goes to uvicorn, which also stops reading after each message at the cost of two system calls."""

    _is_between_frames = True  # once a read has not been one whole frame, only uvicorn's parser knows where one starts

    def data_received(self, data: bytes) -> None:
        if self.handshake_initiated and self._is_between_frames:
            start = _payload_start(data)
            self._is_between_frames = start is not None
            if start and data[0] == _WHOLE_TEXT and self._is_open() and not self.frames and self.queue.empty():
                try:
                    text = _unmasked(data[start:], data[start - 4 : start]).decode()
                except UnicodeDecodeError:
                    pass
                else:
                    self.queue.put_nowait({"type": "websocket.receive", "text": text})
                    return
        super().data_received(data)

    async def send(self, message: Any) -> None:
        if (text := message.get("text")) is not None and self._is_open() and self.writable.is_set():
            payload = text.encode()
            if _LENGTH_FOLLOWS <= len(payload) < 1 << 16:
                self.transport.write(_LONG_HEADER.pack(_WHOLE_TEXT, _LENGTH_FOLLOWS, len(payload)) + payload)
                return
        await super().send(message)

    def _is_open(self) -> bool:
        return self.conn.state is State.OPEN and not self.transport.is_closing()


def _payload_start(data: bytes) -> int | None:
    """Where the payload starts, if `data` is exactly one masked frame of under 16 KiB, the least `ws_max_size`."""
    if not 6 <= len(data) < 1 << 14 or not _MASKED <= data[1] <= _MASKED + _LENGTH_FOLLOWS:
        return None
    length, start = data[1] - _MASKED, 6
    if length == _LENGTH_FOLLOWS:
        length, start = data[2] << 8 | data[3], 8
    return start if start + length == len(data) else None


def _unmasked(payload: bytes, mask: bytes) -> bytes:
    size = len(payload)
    return (int.from_bytes(payload) ^ int.from_bytes((mask * (size // 4 + 1))[:size])).to_bytes(size)
