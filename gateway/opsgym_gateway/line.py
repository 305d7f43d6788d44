"""A kept-alive HTTP connection for one request at a time. Through aiohttp, a lone step takes a tenth longer."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit

import httptools


class _Reply:
    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.body = bytearray()
        self.is_whole = False

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self.is_whole = True


class Line:
    def __init__(self, url: str, token: str) -> None:
        self._url = parts = urlsplit(url)
        self._head = (
            f"POST {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: application/json\r\nContent-Length: "
        ).encode()
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._turn = asyncio.Lock()

    async def post(self, body: bytes) -> tuple[int, bytearray]:
        """The reply's status and body. The request may be sent twice, so it must be safe to repeat."""
        async with self._turn:
            with suppress(ConnectionError):  # a kept-alive connection can close at any time
                return await self._exchange(body)
            return await self._exchange(body)

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
            self._streams = None

    async def _exchange(self, body: bytes) -> tuple[int, bytearray]:
        if self._streams is None or self._streams[1].is_closing():
            is_tls = self._url.scheme == "https"
            port = self._url.port or (443 if is_tls else 80)
            self._streams = await asyncio.open_connection(self._url.hostname, port, ssl=is_tls or None)
        (reader, writer), reply = self._streams, _Reply()
        try:
            writer.write(b"%b%d\r\n\r\n%b" % (self._head, len(body), body))
            while not reply.is_whole:
                if not (data := await reader.read(1 << 20)):
                    raise ConnectionError("it closed the connection")
                reply.parser.feed_data(data)
        except httptools.HttpParserError:
            raise ConnectionError("its answer is not HTTP") from None
        finally:
            if not reply.is_whole:  # the rest would pass for the answer to the next request
                self.close()
        return reply.parser.get_status_code(), reply.body
