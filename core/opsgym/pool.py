"""An httpx transport for many threads. httpx's own pool scans all its connections for each request."""

import atexit
from functools import cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
from yarl import URL

from opsgym.background import Background
from opsgym.http import is_loopback

_KEEP_ALIVE_SECONDS = 4  # many model servers close a connection after five


class Pool(httpx.BaseTransport):
    """For requests to `url`'s host. A timeout covers the whole request, since a stuck endpoint may send blank lines."""

    def __init__(self, url: str) -> None:
        address, proxies = httpx.URL(url), getproxies()
        is_direct = is_loopback(address.host) or proxy_bypass(address.host)
        self._proxy = None if is_direct else proxies.get(address.scheme) or proxies.get("all")
        self._session = _background().once(self._open(secure=address.scheme == "https"))
        atexit.register(self.close)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        try:
            return _background().once(self._send(request))
        except TimeoutError:
            raise httpx.ReadTimeout("there was no whole reply in time") from None
        except aiohttp.ClientResponseError as error:  # its text would repeat the request's URL and headers
            raise httpx.RemoteProtocolError(error.message) from None
        except aiohttp.ClientError as error:
            raise httpx.NetworkError(str(error) or type(error).__name__) from None

    def close(self) -> None:
        _background().once(self._session.close())

    async def _open(self, *, secure: bool) -> aiohttp.ClientSession:
        ssl = httpx.create_ssl_context() if secure else True
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=ssl)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False)

    async def _send(self, request: httpx.Request) -> httpx.Response:
        async with self._session.request(
            request.method,
            URL(str(request.url), encoded=True).with_user(None),  # httpx has put any login in a header
            data=request.content,
            headers=request.headers.multi_items(),
            timeout=aiohttp.ClientTimeout(request.extensions["timeout"]["read"]),
            proxy=self._proxy,
            allow_redirects=False,
        ) as response:
            return httpx.Response(
                response.status, headers=response.raw_headers, stream=httpx.ByteStream(await response.read())
            )


@cache
def _background() -> Background:
    return Background("http")
