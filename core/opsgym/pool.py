"""HTTP for a worker's many threads, on aiohttp. With 64 of them, httpx takes ten times the CPU for each request."""

import atexit
import math
from collections.abc import Mapping
from functools import cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx

from opsgym.background import Background
from opsgym.http import is_loopback

_KEEP_ALIVE_SECONDS = 4  # many model servers close a connection after five


class ReplyTooLarge(Exception):
    """The connection was dropped before the rest of the reply was read."""


class Pool:
    """For requests to `url`'s host. `timeout` covers a whole request, since a stuck endpoint may send blank lines."""

    def __init__(self, url: str, timeout: float, max_bytes: float = math.inf) -> None:
        """`max_bytes` limits a reply's size after decompression."""
        self._max_bytes = max_bytes
        address, proxies = httpx.URL(url), getproxies()
        is_direct = is_loopback(address.host) or proxy_bypass(address.host)
        self._proxy = None if is_direct else proxies.get(address.scheme) or proxies.get("all")
        self._session = _background().once(_session(timeout, secure=address.scheme == "https"))
        atexit.register(lambda: _background().once(self._session.close()))

    def request(self, method: str, url: str, content: str | bytes | None, headers: Mapping[str, str]) -> httpx.Response:
        """Sends JSON. Returns an httpx response, and raises httpx's exceptions."""
        try:
            return _background().once(self._send(method, url, content, headers))
        except TimeoutError:
            raise httpx.ReadTimeout("there was no whole reply in time") from None
        except aiohttp.ClientResponseError as error:  # its text would repeat the request's URL and headers
            raise httpx.RemoteProtocolError(error.message) from None
        except aiohttp.ClientError as error:
            raise httpx.NetworkError(str(error) or type(error).__name__) from None

    async def _send(
        self, method: str, url: str, content: str | bytes | None, headers: Mapping[str, str]
    ) -> httpx.Response:
        sending = self._session.request(
            method, url, data=content, headers=headers, proxy=self._proxy, allow_redirects=False
        )
        async with sending as response:
            fields = [each for each in response.raw_headers if each[0].lower() != b"content-encoding"]  # decompressed
            chunks, size = [], 0
            async for chunk in response.content.iter_any():  # aiohttp decompresses only as much as is read
                if (size := size + len(chunk)) > self._max_bytes:
                    raise ReplyTooLarge
                chunks.append(chunk)
            return httpx.Response(response.status, headers=fields, content=b"".join(chunks))


async def _session(seconds: float, *, secure: bool) -> aiohttp.ClientSession:
    ssl = httpx.create_ssl_context() if secure else True
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=ssl),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(seconds),
        headers={"Content-Type": "application/json"},
    )


@cache
def _background() -> Background:
    return Background("http")
