"""Bounds the size of a request's URL and headers, and the wait for them. Uvicorn bounds neither."""

import asyncio
import json

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_LIMIT = 64 << 10
_HEAD_SECONDS = 75  # as long as an idle connection is kept
_LINGER_SECONDS = 2  # closing on unread bytes would reset the connection, and the client would lose the refusal
_PROBLEM = json.dumps(
    {
        "type": "about:blank",
        "title": "Request Header Fields Too Large",
        "status": 431,
        "code": "headers_too_large",
        "detail": f"The URL and the headers must take under {_LIMIT:,} bytes together.",
    }
).encode()
_REFUSAL = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: application/problem+json\r\n"
    b"Content-Length: %d\r\nConnection: close\r\n\r\n%b" % (len(_PROBLEM), _PROBLEM)
)


class BoundedHeads(HttpToolsProtocol):
    _room = _LIMIT  # for what is read before the parser next gives a piece of a body or a whole request
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait_for_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._wait_for_head()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._stop_waiting()
        super().on_headers_complete()

    def _wait_for_head(self) -> None:
        self._deadline = self._deadline or self.loop.call_later(_HEAD_SECONDS, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def data_received(self, data: bytes) -> None:
        while data and self._room:
            piece, data = data[: self._room], data[self._room :]
            self._room -= len(piece)
            super().data_received(piece)
            if self.transport.is_closing() or self.transport.get_protocol() is not self:  # malformed, or a WebSocket
                return
            if not self._room:
                self.transport.write(_REFUSAL)
                self.loop.call_later(_LINGER_SECONDS, self.transport.close)

    def on_body(self, body: bytes) -> None:
        self._room = _LIMIT
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._room = _LIMIT
        super().on_message_complete()
