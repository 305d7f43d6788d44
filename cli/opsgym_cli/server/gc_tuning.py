"""Garbage collection for a server, whose pauses must stay short however many sessions it holds.

Python collects by how many more objects were made than freed. A steady server frees as many as it makes, so all its
sessions pile up in the youngest generation, and whichever collection comes next goes through them all.
"""

import gc
import sys
import threading
import time

_YOUNG_SECONDS = 0.5
_OLD_SECONDS = 600
_GROWTH = 1.5


def tune_gc() -> None:
    """What is loaded by now lives for good, so it is never gone through again."""
    gc.freeze()
    gc.set_threshold(20_000, 10, 1 << 30)
    threading.Thread(target=_collect, name="garbage", daemon=True).start()


def _collect() -> None:
    """The young by the clock, and everything only when the heap has grown by half or much time has passed."""
    while True:
        smallest, due = sys.getallocatedblocks(), time.monotonic() + _OLD_SECONDS
        while (size := sys.getallocatedblocks()) <= _GROWTH * smallest and time.monotonic() < due:
            smallest = min(smallest, size)
            time.sleep(_YOUNG_SECONDS)
            gc.collect(1)
        gc.collect()
