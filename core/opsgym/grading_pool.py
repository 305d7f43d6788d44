"""Runs slow grading in other processes. A thread would hold the interpreter's lock and slow the server's event loop."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from typing import Any, TypeVar

from opsgym.episode import Episode
from opsgym.errors import Unavailable
from opsgym.types import Ending, Progress

ResultT = TypeVar("ResultT")


class GradingPool:
    """The processes start when first needed, and a new pool replaces one whose process has died."""

    def __init__(self, processes: int) -> None:
        self._processes = processes
        self._pool: ProcessPoolExecutor | None = None

    async def end(self, episode: Episode, ending: Ending, error: str | None = None) -> Episode:
        if not episode.env.slow_grade:
            return episode.end(ending, error)
        return replace(episode, progress=await self.run(_end, episode, ending, error))

    async def run(self, function: Callable[..., ResultT], *arguments: Any) -> ResultT:
        pool = self._pool = self._pool or ProcessPoolExecutor(
            self._processes, multiprocessing.get_context("spawn"), _initialize_process
        )
        try:
            return await asyncio.wrap_future(pool.submit(function, *arguments))
        except BrokenProcessPool:
            if self._pool is pool:
                self._pool = None
            raise Unavailable("grader_unavailable", "The grading process died. Another takes its place.") from None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


def _end(episode: Episode, ending: Ending, error: str | None) -> Progress:
    return episode.end(ending, error).progress


def _initialize_process() -> None:
    """Run at a lower priority than the server, ignore Ctrl-C, and exit when the server does."""
    if hasattr(os, "nice"):
        os.nice(10)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
