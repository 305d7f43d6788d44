"""Batches work: concurrent requests share a round trip, and large episodes are handled a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Generic, Protocol, TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

_LARGEST_BATCH = 128  # a batch's callers all resume in one loop iteration, which delays every other request


class Batcher(Generic[ItemT, ResultT]):
    """Sends the waiting items as soon as the previous batch returns. There is no timer, so a lone item goes at once.

    `send` returns a result for each item, in order. An exception in that list fails only its own item.
    """

    def __init__(self, send: Callable[[list[ItemT]], Awaitable[Sequence[ResultT | Exception]]]) -> None:
        self._send = send
        self._waiting: list[tuple[ItemT, asyncio.Future[ResultT]]] = []
        self._sender: asyncio.Task[None] | None = None

    def submit(self, item: ItemT) -> asyncio.Future[ResultT]:
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._drain())
        future: asyncio.Future[ResultT] = self._sender.get_loop().create_future()  # get_running_loop is a system call
        self._waiting.append((item, future))
        return future

    async def idle(self) -> None:
        """Wait until all that was submitted has been sent."""
        if self._sender:
            await self._sender

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_LARGEST_BATCH], self._waiting[_LARGEST_BATCH:]
            try:
                answered = list(zip(batch, await self._send([item for item, _ in batch]), strict=True))
            except Exception as error:
                answered = [(each, error) for each in batch]
            for (_, future), result in answered:
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)


BATCH_BYTES = 8 << 20


class _Sized(Protocol):
    @property
    def steps_size(self) -> int: ...


SizedT = TypeVar("SizedT", bound=_Sized)


def batches_by_size(episodes: Iterable[SizedT], most: int) -> Iterator[list[SizedT]]:
    """Splits episodes, in order, into batches of up to `most` and `BATCH_BYTES`. A larger episode goes alone."""
    batch: list[SizedT] = []
    room = BATCH_BYTES
    for episode in episodes:
        if batch and (episode.steps_size > room or len(batch) == most):
            yield batch
            batch, room = [], BATCH_BYTES
        batch.append(episode)
        room -= episode.steps_size
    if batch:
        yield batch
