"""Streams exports within a fixed amount of memory, however many there are and however slowly they are read.

One thread makes one part of one export at a time, and writes it to a temporary file. The part is sent from that file,
so a slow reader holds no episode in memory and delays nobody.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from starlette.responses import Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from opsgym.errors import Busy, Unavailable

logger = logging.getLogger(__name__)

Parts = Iterator[Iterable[bytes]]

_CHUNK = 1 << 18
_IN_MEMORY = 1 << 20  # a larger part goes to disk


class ExportBudget:
    def __init__(self, max_open: int = 32, stall_seconds: float = 120) -> None:
        self.stall_seconds = stall_seconds
        self._max_open = max_open
        self._open = Counter[str]()
        self._locks: dict[str, asyncio.Lock] = {}
        self._thread = ThreadPoolExecutor(1, "exports")

    @contextmanager
    def slot(self, project: str) -> Iterator[None]:
        """A project gets another slot only while it holds fewer than are free, which leaves some for others."""
        if self._open[project] >= self._max_open - self._open.total():
            raise Busy("too_many_exports", "This project has too many exports running. Let one end, then try again.")
        self._open[project] += 1
        self._locks.setdefault(project, asyncio.Lock())
        try:
            yield
        finally:
            self._open[project] -= 1
            if not self._open[project]:
                del self._open[project], self._locks[project]

    async def write_next(self, project: str, parts: Parts, file: IO[bytes]) -> bool:
        """False if no part is left. Each project has one part in the thread's queue at most, so projects take turns."""
        async with self._locks[project]:
            return await asyncio.get_running_loop().run_in_executor(self._thread, _write_next, parts, file)


def _write_next(parts: Parts, file: IO[bytes]) -> bool:
    if (part := next(parts, None)) is None:
        return False
    try:
        file.seek(0)
        file.truncate()
        for line in part:  # `writelines` would hold them all in memory before Python 3.13
            file.write(line)
        file.seek(0)
    except OSError as error:
        raise Unavailable(
            "export_unavailable", f"The gateway cannot write a temporary file: {error.strerror}."
        ) from error
    return True


class ExportResponse(Response):
    def __init__(self, budget: ExportBudget, project: str, parts: Parts, headers: Mapping[str, str]) -> None:
        super().__init__()
        self._budget, self._project, self._parts, self._sent_headers = budget, project, parts, headers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_timeout(message: Message) -> None:
            async with asyncio.timeout(self._budget.stall_seconds):
                await send(message)

        with self._budget.slot(self._project), SpooledTemporaryFile(_IN_MEMORY) as file:
            chunks = self._chunks(file)
            first = await anext(chunks, b"")  # an error here can still be sent as a problem document

            async def body() -> AsyncIterator[bytes]:
                yield first
                async for chunk in chunks:
                    yield chunk

            try:
                await StreamingResponse(body(), headers=self._sent_headers)(scope, receive, send_with_timeout)
            except TimeoutError:
                logger.warning("An export of project %s was cut off, because its reader stopped reading", self._project)

    async def _chunks(self, file: IO[bytes]) -> AsyncIterator[bytes]:
        while await self._budget.write_next(self._project, self._parts, file):
            while chunk := file.read(_CHUNK):
                yield chunk


BUDGET = ExportBudget()  # one for each process
