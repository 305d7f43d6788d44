"""Decides how many requests a worker may have in flight at one endpoint.

The limit starts at one and is raised in steps. A step is kept if the endpoint then answers more requests a second.
If it only answers more slowly, the step is taken back, and the next try comes later each time. If its latency grows far
past the best that was seen, a step down is tried in the same way. Each request that the endpoint refuses lowers the
limit by one, so the limit settles at what the endpoint accepts.
"""

import math
from collections import deque
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

MOST_REQUESTS = 1024  # unless the user states a limit

_FAST_START_UNTIL = 256
_FAST_STEP, _FIRM_STEP, _STEP, _CAUTIOUS_STEP = 8, 4, 2, 1.1
_SHORTEST_REST, _REST_AFTER_REFUSALS, _LONGEST_REST = 1, 8, 32  # rounds without a step
_QUICK_SECONDS = 0.1  # a latency under this is mostly the worker's own, so it says nothing about the endpoint
_STEADY_LOAD = 20  # with fewer requests, a round can be quick by chance
_TOO_SLOW = 3  # times the latency of the quickest round
_RELIEF = 1.5  # a step down is kept if it divides the latency by this
_PARALLEL_MARGIN = 3.5  # wide, since one answer can be much slower than the next
_SHARE_OF_TIMEOUT = 0.7
_SMALLEST_SAMPLE = 5  # except during the fast start, which cannot wait for so many answers in turn


@dataclass(eq=False)
class Attempt:
    sent_at: float
    load: int  # the requests in flight when it was sent, including itself
    seconds: float | None = None  # its latency, once it is answered


class _Round(NamedTuple):
    """The medians of a sample of requests that were sent under one limit."""

    load: int
    seconds: float

    @property
    def rate(self) -> float:
        """Answers a second, by Little's law."""
        return self.load / self.seconds


class ConcurrencyLimit:
    def __init__(self, timeout: float, stated: int | None = None) -> None:
        """A `stated` limit is used from the start and never exceeded, and latency does not lower it."""
        self.value = stated or 1
        self._timeout = timeout
        self._stated = stated
        self._sample: list[Attempt] = []
        self._last: _Round | None = None
        self._before_step: int | None = None  # the limit before the step that is being tested
        self._before_refusals: int | None = None  # the limit before this round's first refusal
        self._quickest = math.inf
        self._lone_seconds: deque[float] = deque(maxlen=_SMALLEST_SAMPLE)  # of the last rounds with a load of one
        self._is_step_down = False
        self._step: float = _FAST_STEP
        self._rest, self._next_rest = 0, _SHORTEST_REST

    @property
    def is_testing_step_up(self) -> bool:
        """True while a step up is being tested, until refusals take the limit below where that step began."""
        return self._before_step is not None and self.value >= self._before_step and not self._is_step_down

    def sent(self, attempt: Attempt) -> None:
        """Only a request that is sent near the limit is sampled, so a limit that is not used does not rise."""
        if attempt.load > self.value / 2 and not self._has_full_sample():
            self._sample.append(attempt)

    def answered(self, attempt: Attempt, now: float) -> None:
        attempt.seconds = max(now - attempt.sent_at, 0.001)
        if measured := self._measure(now):
            self._sample = []
            self._end_round(measured)

    def forget(self, attempt: Attempt) -> None:
        """Stop waiting for this request's latency, because it failed or hangs."""
        if attempt in self._sample:
            self._sample.remove(attempt)

    def refused(self, attempt: Attempt, in_flight: int) -> None:
        """The endpoint answered 429, or timed out. `in_flight` still counts this request."""
        used = min(self.value, max(attempt.load, in_flight))
        self._before_refusals = self._before_refusals or used
        self.value = max(1, used - 1)

    def _has_full_sample(self) -> bool:
        return len(self._sample) >= max(self.value // 2, 1 if self._step == _FAST_STEP else _SMALLEST_SAMPLE)

    def _measure(self, now: float) -> _Round | None:
        """The sample's medians, as soon as the requests that are still in flight cannot change them."""
        middle = (len(self._sample) - 1) // 2
        if not self._has_full_sample():
            return None
        latencies = [each.seconds for each in self._sample if each.seconds]
        if len(latencies) <= middle:
            return None
        seconds = sorted(latencies)[middle]
        if any(each.seconds is None and now - each.sent_at < seconds for each in reversed(self._sample)):
            return None
        return _Round(sorted(each.load for each in self._sample)[middle], seconds)

    def _end_round(self, now: _Round) -> None:
        last, before_step, before_refusals = self._last, self._before_step, self._before_refusals
        self._last, self._before_step, self._before_refusals = now, None, None
        if now.load == 1:
            self._lone_seconds.append(now.seconds)
        elif now.load >= _STEADY_LOAD:
            self._quickest = min(self._quickest, max(now.seconds, _QUICK_SECONDS))
        if last and before_step and self._is_step_down:
            if not before_refusals and now.seconds > last.seconds / _RELIEF:  # the load did not cause the latency
                self.value, self._quickest = before_step, now.seconds
            self._begin_rest()
        elif before_step and (self._has_slowed(last, now) or self._is_too_slow(now)):
            self.value, self._last, self._step = min(self.value, before_step), last, _STEP
            self._begin_rest()
        elif before_refusals and self.value < (before_step or before_refusals) / 2:
            # So many refusals at once come from a quota for a period, and say little about concurrency.
            self._step, self._rest = _STEP, 0
        elif before_refusals and before_step and self._has_met_capacity(before_step, before_refusals):
            self._step, self._next_rest = _CAUTIOUS_STEP, max(self._next_rest, _REST_AFTER_REFUSALS)
            self._begin_rest()
        elif before_step:
            self._step, self._next_rest = max(self._step, min(_STEP, 2 * self._step - 1)), _SHORTEST_REST

        self._is_step_down = False
        if self._is_too_slow(now) and not before_step:
            self._before_step, self._is_step_down = self.value, True
            self.value = max(1, int(min(self.value / 2, 2 * now.rate * self._quickest)))
        elif self._is_serial(now) and self.value > (safe := self._safe_limit(now)):
            self.value = max(1, int(safe))
        elif self._rest:
            self._rest -= 1
        else:
            self._step_up(now)

    def _has_met_capacity(self, before_step: int, before_refusals: int) -> bool:
        """True if the refusals after a step were too many to be the few that an endpoint makes at any load."""
        return before_refusals - self.value >= min((before_refusals - before_step) / 3, max(2, self.value / 10))

    def _is_too_slow(self, now: _Round) -> bool:
        return not self._stated and self.value > 1 and now.seconds > _TOO_SLOW * self._quickest

    def _has_slowed(self, last: _Round | None, now: _Round) -> bool:
        """True if the latency rose nearly as much as the load did, which means that requests are queueing."""
        if self._stated or last is None or now.seconds < _QUICK_SECONDS:
            return False
        return now.seconds / last.seconds > max(1.2, math.pow(now.load / last.load, 0.75))

    def _begin_rest(self) -> None:
        self._rest, self._next_rest = self._next_rest, min(2 * self._next_rest, _LONGEST_REST)

    def _step_up(self, now: _Round) -> None:
        wanted = min(self.value * self._step, max(self.value * _STEP, _FAST_START_UNTIL))
        safe, cautious = self._safe_limit(now), math.ceil(self.value * _CAUTIOUS_STEP)
        raised = int(min(wanted, safe))
        # A model that takes most of its timeout has no safe step, and would otherwise stay at one request.
        if cautious <= safe or not self._is_serial(now):
            raised = max(raised, cautious)
        raised = min(raised, self._stated or MOST_REQUESTS)
        if raised > self.value:
            self.value, self._before_step = raised, self.value

    def _safe_limit(self, now: _Round) -> float:
        """Even if the endpoint queues every added request, each should be answered well before its timeout."""
        if self._stated:
            return math.inf
        is_parallel = self._is_parallel(now)
        safe = now.rate * self._timeout * (_SHARE_OF_TIMEOUT if is_parallel else _SHARE_OF_TIMEOUT / 2)
        # The largest steps rest on a few answers, which may have been quick by chance.
        return max(min(safe, self.value * _FIRM_STEP), safe / 3 if is_parallel else 0)

    def _is_parallel(self, now: _Round) -> bool:
        """True if the latency is far less than it would be if the endpoint served one request at a time."""
        return now.seconds < fmean(self._lone_seconds or [math.inf]) * now.load / _PARALLEL_MARGIN

    def _is_serial(self, now: _Round) -> bool:
        """True if the latency suggests that the endpoint serves one request at a time."""
        return now.seconds > 2 * fmean(self._lone_seconds or [math.inf]) and not self._is_parallel(now)
