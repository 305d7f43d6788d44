"""The clients of the REST API."""

import os
from typing import Self

from opsgym.client.calls import Calls
from opsgym.client.transport import AsyncTransport, Transport

_PATIENCE = 30


class Client(Calls):
    """Any number of threads can share one.

    `api_key` defaults to OPSGYM_API_KEY. A request that finds the server unavailable is repeated for `patience`
    seconds, and takes effect once however often it is sent.
    """

    def __init__(self, url: str, *, api_key: str | None = None, patience: float = _PATIENCE) -> None:
        self._transport = Transport(url, _key(api_key), patience)

    def close(self) -> None:
        self._transport.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(Calls):
    """`Client`, with each method awaited."""

    def __init__(self, url: str, *, api_key: str | None = None, patience: float = _PATIENCE) -> None:
        self._transport = AsyncTransport(url, _key(api_key), patience)

    async def close(self) -> None:
        await self._transport.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _key(given: str | None) -> str | None:
    return os.environ.get("OPSGYM_API_KEY") if given is None else given
