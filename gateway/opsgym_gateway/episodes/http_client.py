"""A minimal HTTP client for the gateway's requests to tool services.

It exists for speed. On loopback a request costs it 95 µs of CPU and costs aiohttp 230 µs, which would make a single
client's step a tenth slower.
"""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit

import httptools

_Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_MAX_IDLE_CONNECTIONS = 32


class _Response:
    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.body = bytearray()
        self.is_complete = False

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self.is_complete = True


class HttpClient:
    """Posts text to one URL. Each request in progress has a connection of its own, which later requests reuse."""

    def __init__(self, url: str, token: str) -> None:
        self._url = parts = urlsplit(url)
        self._headers = (
            f"POST {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: text/plain\r\nContent-Length: "
        ).encode()
        self._idle: list[_Connection] = []

    async def post(self, body: bytes) -> tuple[int, bytearray]:
        """The response's status and body. The request may be sent twice, so it must be safe to repeat."""
        with suppress(ConnectionError):  # a server may close a connection at any time
            return await self._exchange(self._take_idle() or await self._connect(), body)
        return await self._exchange(await self._connect(), body)

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    def _take_idle(self) -> _Connection | None:
        while self._idle:
            reader, writer = connection = self._idle.pop()
            if not (reader.at_eof() or writer.is_closing()):
                return connection
            writer.close()
        return None

    async def _connect(self) -> _Connection:
        is_tls = self._url.scheme == "https"
        port = self._url.port or (443 if is_tls else 80)
        return await asyncio.open_connection(self._url.hostname, port, ssl=is_tls or None)

    async def _exchange(self, connection: _Connection, body: bytes) -> tuple[int, bytearray]:
        (reader, writer), response = connection, _Response()
        try:
            writer.write(b"%b%d\r\n\r\n%b" % (self._headers, len(body), body))
            while not response.is_complete:
                if not (data := await reader.read(1 << 20)):
                    raise ConnectionError("it closed the connection")
                response.parser.feed_data(data)
        except httptools.HttpParserError:
            raise ConnectionError("its answer is not HTTP") from None
        finally:
            # The rest of an incomplete response would be read as the answer to the connection's next request.
            if response.is_complete and len(self._idle) < _MAX_IDLE_CONNECTIONS:
                self._idle.append(connection)
            else:
                writer.close()
        return response.parser.get_status_code(), response.body
