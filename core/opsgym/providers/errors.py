"""The errors of a model request. Each class decides whether it is retried, and whether the episode is scored."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from opsgym.errors import OpsgymError
from opsgym.types import Json
from opsgym.validation import storable

_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|maximum model length|(prompt|input) is too long|maximum number of tokens",
    re.IGNORECASE,
)
_REPLY_BUDGET = re.compile(r"max_(completion_|new_)?tokens|in the completion")
_LONGEST_RETRY_AFTER = 300


class ContextOverflow(Exception):
    """The model's fault: the episode ends, and its score counts."""


class BudgetTooLarge(ContextOverflow):
    """The prompt may fit beside a smaller reply budget, so the caller sends `request` in place of its own."""

    def __init__(self, message: str, request: Json) -> None:
        super().__init__(message)
        self.request = request


class RequestRejected(Exception):
    """The endpoint refuses this one request, and bills nothing. It is not retried, and the episode gets no score."""


class ConfigurationError(OpsgymError):
    """A bad key, model or parameter. No trial can succeed, so the evaluation stops."""


class OversizeReply(Exception):
    """The endpoint's fault, but the reply may have been billed: it is not retried, and the episode gets no score."""


class ProviderUnavailable(Exception):
    """The infrastructure's fault: it is retried, and then the episode gets no score."""

    def __init__(self, message: str, retry_after: float = 0, throttled: bool = False, timed_out: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.throttled = throttled
        self.timed_out = timed_out


def error_for_response(response: httpx.Response, body: str, *, first_turn: bool) -> Exception:
    status = response.status_code
    message = f"The model endpoint answered {status}: {storable(body.strip()[:1000])}"
    # On the first turn, an overflow that names the reply's token limit comes from a bad setting.
    if status in (400, 413, 422) and _OVERFLOW.search(body) and not (first_turn and _REPLY_BUDGET.search(body)):
        return ContextOverflow(message)
    if "insufficient_quota" not in body and (response.is_success or status in (408, 409, 429) or status >= 500):
        return ProviderUnavailable(
            message, min(max(0, _retry_after(response.headers)), _LONGEST_RETRY_AFTER), status == 429
        )
    if status in (404, 405):
        advice = "Check the model's name, and its base URL, which usually ends in /v1."
        return ConfigurationError("endpoint_not_found", f"{message} {advice}")
    return ConfigurationError("endpoint_refused", message)


def _retry_after(headers: httpx.Headers) -> float:
    """The seconds to wait. The header may have milliseconds, as at OpenAI and Azure, seconds or a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if number := re.fullmatch(r"[0-9]+(\.[0-9]+)?", headers.get(name, "")):
            return float(number[0]) * unit
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    return 0
