"""The gateway's Prometheus metrics. No caller chooses a label's value, so the number of series is bounded."""

from functools import cache
from time import perf_counter

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

_STEPS = Histogram("opsgym_step_seconds", "Time to play and commit a step.", ["env"], buckets=_SECONDS)
_REQUESTS = Histogram("opsgym_request_seconds", "Time to answer over HTTP.", ["route", "status"], buckets=_SECONDS)
_SOCKET_ERRORS = Counter("opsgym_socket_errors", "Frames that were answered with an error.", ["status"])
_ITEM_ERRORS = Counter("opsgym_item_errors", "Items of batches that were answered with an error.", ["status"])
SOCKETS = Gauge("opsgym_sockets", "Open WebSockets.")

# Looking up a series by its labels costs more than updating it, so the look-up is cached.
_steps_of = cache(_STEPS.labels)
_requests_of = cache(_REQUESTS.labels)


def stepped(env: str, started: float) -> None:
    """Record a committed step. `started` is a `perf_counter` reading."""
    _steps_of(env).observe(perf_counter() - started)


def record_request(route: str, status: int, seconds: float) -> None:
    _requests_of(route, status).observe(seconds)


def record_item_error(status: int) -> None:
    _ITEM_ERRORS.labels(status).inc()


def record_socket_error(status: int) -> None:
    """`status` is the one that the error would have over HTTP."""
    _SOCKET_ERRORS.labels(status).inc()
