"""Keeps a server's garbage collection pauses short, however many sessions it holds.

Python collects when allocations exceed deallocations by a threshold. On a steady server they are about equal, so
sessions pile up in the youngest generation, and the next collection scans them all. Collecting on a timer was one of
three changes without which the 99th percentile of step latency was over 2 s at 10,000 sockets.
"""

import gc
import sys
import threading
import time

_YOUNG_SECONDS = 0.5
_OLD_SECONDS = 600
_GROWTH = 1.5


def tune_gc() -> None:
    """Call this after start-up. Objects that exist by then are permanent, so they are never scanned again."""
    gc.freeze()
    gc.set_threshold(20_000, 10, 1 << 30)
    threading.Thread(target=_collect, name="gc", daemon=True).start()


def _collect() -> None:
    """Collects young objects every 0.5 s, and everything after 50% heap growth or 10 minutes."""
    while True:
        smallest, due = sys.getallocatedblocks(), time.monotonic() + _OLD_SECONDS
        while (size := sys.getallocatedblocks()) <= _GROWTH * smallest and time.monotonic() < due:
            smallest = min(smallest, size)
            time.sleep(_YOUNG_SECONDS)
            gc.collect(1)
        gc.collect()
