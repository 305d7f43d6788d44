"""Graceful shutdown: lets WebSocket episodes finish first, because OpenEnv's clients cannot resume one."""

import time
from typing import Self

SERVICE_RESTART = 1012  # the WebSocket close code
_LINGER_SECONDS = 1  # many clients ask for the state after the last step


class _Drain:
    def __init__(self) -> None:
        self.begun = False
        self.playing: set[DrainTracker] = set()
        self.quiet_at = 0.0

    def is_over(self) -> bool:
        return not self.playing and time.monotonic() >= self.quiet_at


DRAIN = _Drain()  # one for each process, like the stop signal


class DrainTracker:
    """Tracks whether one socket is in the middle of an episode."""

    def __init__(self) -> None:
        self._episodes = 0
        self._done = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        DRAIN.playing.discard(self)

    def should_close(self, done: bool) -> bool:
        """Call this after sending an observation. While draining, a reused socket is closed between episodes."""
        if done == self._done:
            return False
        self._done = done
        if not done:
            self._episodes += 1
            DRAIN.playing.add(self)
            return False
        DRAIN.playing.discard(self)
        DRAIN.quiet_at = time.monotonic() + _LINGER_SECONDS
        return DRAIN.begun and self._episodes > 1
