"""The worker's Prometheus metrics. A model's label is its name in the settings."""

from collections.abc import Awaitable

from prometheus_client import Counter, Gauge, Histogram

from opsgym.api.episodes import Turn, Usage
from opsgym.providers.errors import (
    ConfigurationError,
    ContextOverflow,
    OversizeReply,
    ProviderUnavailable,
    RequestRejected,
)

_OUTCOMES = ("ok", "throttled", "down", "context_overflow", "refused")
_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)

_REQUESTS = Counter("opsgym_model_requests", "Requests to a model, retries included.", ["model", "outcome"])
_TOKENS = Counter("opsgym_model_tokens", "Tokens, as the endpoint reports them.", ["model", "kind"])
_COST = Counter("opsgym_model_cost", "Their cost, where it is known.", ["model"])
_WAITS = Histogram("opsgym_model_seconds", "Time to get a turn.", ["model"], buckets=_SECONDS)
TRIALS = Gauge("opsgym_worker_trials", "Trials that this process is running.")


class ModelMetrics:
    """Creates each series at startup, since Prometheus would otherwise miss its first increase."""

    def __init__(self, model: str) -> None:
        self._requests = {outcome: _REQUESTS.labels(model, outcome) for outcome in _OUTCOMES}
        self._prompt, self._completion = _TOKENS.labels(model, "prompt"), _TOKENS.labels(model, "completion")
        self._cost, self._waits = _COST.labels(model), _WAITS.labels(model)

    async def count(self, request: Awaitable[tuple[Turn, Usage]]) -> tuple[Turn, Usage]:
        try:
            turn, usage = await request
        except (ProviderUnavailable, ContextOverflow, OversizeReply, ConfigurationError, RequestRejected) as fault:
            self._requests[_outcome(fault)].inc()
            raise
        self._requests["ok"].inc()
        self._prompt.inc(usage.prompt_tokens or 0)
        self._completion.inc(usage.completion_tokens or 0)
        self._cost.inc(usage.cost or 0)
        self._waits.observe(usage.seconds or 0)
        return turn, usage


def _outcome(fault: Exception) -> str:
    if isinstance(fault, ProviderUnavailable):
        return "throttled" if fault.throttled else "down"
    if isinstance(fault, OversizeReply):
        return "down"
    return "context_overflow" if isinstance(fault, ContextOverflow) else "refused"
