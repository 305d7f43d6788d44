"""The clients of the REST API."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any, Protocol, Self, TypeVar

from opsgym.client.claims import ClaimCalls
from opsgym.client.methods import Calls
from opsgym.client.transport import AsyncTransport, Transport

ItemT = TypeVar("ItemT", covariant=True)

_DEFAULT_PATIENCE_SECONDS = 30


class _Page(Protocol[ItemT]):
    next_cursor: str | None

    @property
    def items(self) -> Sequence[ItemT]: ...


class Client(Calls, ClaimCalls):
    """The REST client. Any number of threads can share one.

    `api_key` defaults to a key in the URL, and then to OPSGYM_API_KEY. A request that finds the server unavailable is
    repeated for `patience` seconds, and takes effect once however often it is sent.
    """

    def __init__(self, url: str, *, api_key: str | None = None, patience: float = _DEFAULT_PATIENCE_SECONDS) -> None:
        self._transport = Transport(url, api_key, patience)

    def walk(self, pages: Callable[..., _Page[ItemT]], /, **filters: Any) -> Iterator[ItemT]:
        """Every item of a list, a page at a time, as in `client.walk(client.episodes, agent="mine")`."""
        while True:
            page = pages(**filters)
            yield from page.items
            if page.next_cursor is None:
                return
            filters["cursor"] = page.next_cursor

    def close(self) -> None:
        self._transport.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(Calls, ClaimCalls):
    """`Client`, with each method awaited."""

    def __init__(self, url: str, *, api_key: str | None = None, patience: float = _DEFAULT_PATIENCE_SECONDS) -> None:
        self._transport = AsyncTransport(url, api_key, patience)

    async def walk(self, pages: Callable[..., Awaitable[_Page[ItemT]]], /, **filters: Any) -> AsyncIterator[ItemT]:
        """`Client.walk`, for `async for`."""
        while True:
            page = await pages(**filters)
            for item in page.items:
                yield item
            if page.next_cursor is None:
                return
            filters["cursor"] = page.next_cursor

    async def close(self) -> None:
        await self._transport.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
