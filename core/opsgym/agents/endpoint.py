"""Asks an OpenAI-compatible endpoint for one turn, and says whose fault it is when there is none."""

import os
import re
from collections.abc import Callable

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from opsgym.agents.completion import read_completion
from opsgym.client import is_loopback
from opsgym.settings import ModelEndpoint
from opsgym.types import Json
from opsgym.validation import storable
from opsgym.wire.episodes import Turn, Usage

_OVERFLOW = re.compile(r"context[ _](length|size|window)|prompt is too long|maximum number of tokens", re.IGNORECASE)
_BACKOFF = wait_random_exponential(0.5, max=30)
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


def api_key(config: ModelEndpoint) -> str | None:
    if config.api_key_env is None:
        return None
    key = os.environ.get(config.api_key_env, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise SetupFault(f"The variable {config.api_key_env}, which should hold the model's key, is empty or no key.")
    return key


class Endpoint:
    def __init__(self, config: ModelEndpoint) -> None:
        self.config = config
        self._url = httpx.URL(config.base_url.removesuffix("/chat/completions") + "/chat/completions")
        self._http = httpx.Client(
            timeout=config.timeout_seconds,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=None),
            trust_env=not is_loopback(self._url.host),
        )

    def complete(self, request: Json, sleep: Callable[[float], None]) -> tuple[Turn, Usage]:
        """`sleep` waits between attempts, and may raise to give up."""
        sampling = self.config.model_dump(include={"temperature", "max_tokens"}, exclude_none=True)
        return Retrying(
            retry=retry_if_exception_type(EndpointDown),
            stop=stop_after_attempt(self.config.max_retries + 1),
            wait=_wait,
            sleep=sleep,
            reraise=True,
        )(self._ask, {"model": self.config.model, **sampling, **request})

    def _ask(self, body: Json) -> tuple[Turn, Usage]:
        key = api_key(self.config)
        try:
            response = self._http.post(self._url, json=body, headers={"Authorization": f"Bearer {key}"} if key else {})
        except httpx.RequestError as error:
            raise EndpointDown(f"The model endpoint did not answer: {type(error).__name__}: {error}") from None
        if response.is_success and (completion := read_completion(response.text)):
            return completion

        status, words = response.status_code, response.text.replace(key, "[key]") if key else response.text
        message = f"The model endpoint answered {status}: {storable(words.strip()[:1000])}"
        if status != 429 and _OVERFLOW.search(words):
            raise ContextOverflow(message)
        if "insufficient_quota" not in words and (response.is_success or status in (408, 409, 429) or status >= 500):
            seconds = re.fullmatch(r"[0-9]+(\.[0-9]+)?", response.headers.get("retry-after", ""))
            raise EndpointDown(message, min(float(seconds[0]), _LONGEST_RETRY_AFTER) if seconds else 0)
        raise SetupFault(message)


def _wait(attempt: RetryCallState) -> float:
    fault = attempt.outcome and attempt.outcome.exception()
    return _BACKOFF(attempt) + (fault.retry_after if isinstance(fault, EndpointDown) else 0)
