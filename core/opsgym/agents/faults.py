"""Whose fault it is when an endpoint gives no turn."""

import re

import httpx

from opsgym.validation import storable

_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|maximum model length|(prompt|input) is too long|maximum number of tokens",
    re.IGNORECASE,
)
_REPLY_BUDGET = re.compile(r"max_(completion_|new_)?tokens|in the completion")
_LONGEST_RETRY_AFTER = 300


class ContextOverflow(Exception):
    """The model's fault: the episode ends, and its score counts."""


class SetupFault(Exception):
    """A bad key, model or parameter. No trial can succeed, so the evaluation stops."""


class EndpointDown(Exception):
    """The infrastructure's fault: it is retried, and then the episode gets no score."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def fault_in(response: httpx.Response, words: str, *, first_turn: bool) -> Exception:
    status = response.status_code
    message = f"The model endpoint answered {status}: {storable(words.strip()[:1000])}"
    # Before the model has said anything, a reply budget that does not fit is the operator's mistake.
    if status in (400, 413, 422) and _OVERFLOW.search(words) and not (first_turn and _REPLY_BUDGET.search(words)):
        return ContextOverflow(message)
    if "insufficient_quota" not in words and (response.is_success or status in (408, 409, 429) or status >= 500):
        seconds = re.fullmatch(r"[0-9]+(\.[0-9]+)?", response.headers.get("retry-after", ""))
        return EndpointDown(message, min(float(seconds[0]), _LONGEST_RETRY_AFTER) if seconds else 0)
    return SetupFault(message)
