"""An event loop on a thread of its own, on which other threads can run coroutines."""

import asyncio
import sys
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

ResultT = TypeVar("ResultT")


class Background:
    def __init__(self, name: str) -> None:
        self.loop = new_event_loop()
        threading.Thread(target=self.loop.run_forever, name=name, daemon=True).start()

    def once(self, job: Coroutine[Any, Any, ResultT]) -> ResultT:
        """Run `job` on the loop, and wait for its result."""
        return asyncio.run_coroutine_threadsafe(job, self.loop).result()
