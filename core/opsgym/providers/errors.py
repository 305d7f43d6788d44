"""The errors of a model request. Each class decides whether it is retried, and whether the episode is scored.

Providers share no codes, so an error's kind is recognised from its status and its words.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

from opsgym.errors import OpsgymError
from opsgym.types import Json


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


class UnfamiliarRefusal(ConfigurationError):
    """No request has been answered yet. If another is, the refusal was about this request alone."""


class OversizeReply(Exception):
    """The endpoint's fault, but the reply may have been billed: it is not retried, and the episode gets no score."""


class ProviderUnavailable(Exception):
    """The infrastructure's fault: it is retried, and then the episode gets no score."""

    def __init__(self, message: str, retry_after: float = 0, throttled: bool = False, timed_out: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.throttled = throttled
        self.timed_out = timed_out


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_OUTPUT = r"((tool|function).?(call(?!ing)|use)|model('s)? (output|response)|generated|generation)"
_UNPARSED = r"((error|fail\w*|unable|not|n't)( \w+){0,2} (pars|decod)(e|ed|ing)\b|unparse?able|malformed)"
_EXCESS = r"(exceed|too (long|large|many|big)|(long|larg|great)er than|more than|\bover\b|maximum|limit|at most|<=|fit)"

_MALFORMED_CALL = _any_of(
    rf"{_UNPARSED}.{{0,60}}{_OUTPUT}",
    rf"{_OUTPUT}.{{0,60}}({_UNPARSED}|(pars\w+|validation).(error|fail)|not valid json)",
    r"(tool.use|tool.call|json.validate|output.parse|schema.enforcement).failed|failed.generation",
    r"unexpected.tool.call|failed to (call a function|parse input at)",
    r"model (produced|generated|emitted|returned).{0,40}(invalid|not match|not valid)",
)
_OVERFLOW = _any_of(
    r"context.(length|size|window|limit|overflow)|exceed\w*.(the.)?context|(max|maximum).(model|sequence|seq).len",
    r"(prompt|input|conversation|history|messages|sequence)[ _](\w+ ){0,3}(exceed|too.(long|large|big)|longer than)",
    rf"{_EXCESS}.{{0,80}}((?<![a-z_])tokens\b|token.(count|limit)|(prompt|input).length)",
    rf"((?<![a-z_])tokens\b|token.count|(prompt|input).length).{{0,80}}{_EXCESS}",
    r"token.limit|too.many.(\w+.)?tokens|reduce the (length|size) of (the|your) (messages|prompt|input)",
)
_RATE_LIMIT = _any_of(r"rate.?limit|per.(sec|min|hour|day)|\b[TR]P[MD]\b")
_BUSY = _any_of(r"slow.?down|busy|too many (\w+ )?requests|throttl|rate.?limit")
# Not "quota" or "billing" alone, which Gemini and Groq say of an ordinary rate limit.
_NO_CREDIT = _any_of(
    r"insufficient.(\w+.)?(quota|balance|credit|fund)|credit.balance|out of credit|no credits|all available credits",
    r"spend(ing)?.limit|billing.(error|hard.limit|not.active)|exceeded_current_quota|specified \w+ usage limit",
    r"budget(_| has been )exceeded|arrearage",
)
_FILTERED = _any_of(
    r"content.?(filter|policy|management|exists risk)|moderation|flagged|safety (system|filter|check|polic|reason)",
    r"invalid_prompt|_policy\b|policy.violation|usage polic|data.?inspection|guardrail|responsible.?ai",
    r"(inappropriate|sensitive|prohibited|unsafe|harmful).content|(prompt|content|input) (was|is) (blocked|filtered)",
)
_BAD_SETTING = _any_of(
    r"api.?key|(unknown|invalid|unsupported|no such).model",
    r"model.(\S+ )?(\w+ ){0,2}(not.found|not exist|decommissioned)",
    r"(unsupported|unknown|unrecogni[sz]ed).(request.)?(parameter|argument)|\b(temperature|top_p|reasoning.effort)\b",
)
_SETTING_PARAM = re.compile(r"model$|temperature|top_|reasoning\b|reasoning_effort|thinking|stream|logprobs|include")
_IN_CONVERSATION = re.compile(r"(messages|input|prompt|contents)\b")

_RETRIED = (408, 409, 423, 424, 425, 429, 498, 499)
_THROTTLED = (429, 498, 529)  # Groq has 498, and Anthropic 529, for a lack of capacity
_LONGEST_RETRY_AFTER = 300
_SMALL_BUDGET = 256
# An error inside a 200 or a stream has no status of its own, so these words stand for one.
_STATUS_OF_WORDS = {
    429: _any_of(r"rate.?limit|overloaded|resource.exhausted"),
    400: _any_of(r"invalid.(request|prompt)|bad.?request|context.length.exceeded|content.filter|_policy\b"),
}
# Other fields may repeat the request, whose text must not decide the error's kind.
_DESCRIBING_FIELDS = {
    *("error", "errors", "innererror", "detail", "message", "msg", "code", "type", "status", "metadata", "raw"),
    *("response", "choices", "native_finish_reason"),
}


@dataclass(eq=False)
class ErrorReply(Exception):
    """An answer that holds no turn. `error` gives the exception that the worker acts on."""

    status: int
    text: str
    headers: Mapping[str, str] = field(default_factory=dict)

    def value(self, name: str) -> Any:
        """The first field with this name, at any level of the error."""
        return next((value for key, value in self._fields if key == name and value is not None), None)

    def is_malformed_call(self) -> bool:
        """True if the server says that it could not parse what the model wrote."""
        if self.status in (401, 403, 404, 429) or _IN_CONVERSATION.match(str(self.value("param"))):
            return False
        return self.value("failed_generation") is not None or bool(_MALFORMED_CALL.search(self._words))

    def error(self, message: str) -> Exception | None:
        """None for an unfamiliar refusal, which may be about this request or about every request."""
        status, words, param = self._status(), self._words, str(self.value("param"))
        if status == 402 or _NO_CREDIT.search(words):
            return ConfigurationError("endpoint_refused", message)
        if status in _RETRIED or status >= 500 or status < 300:
            throttled = status in _THROTTLED or bool(status == 503 and _BUSY.search(words))
            return ProviderUnavailable(message, min(max(0, self._retry_after()), _LONGEST_RETRY_AFTER), throttled)
        if status in (404, 405):
            advice = "Check the model's name, its API, and its base URL, which usually ends in /v1."
            return ConfigurationError("endpoint_not_found", f"{message} {advice}")
        if status == 451 or (status != 401 and _FILTERED.search(words)):
            return RequestRejected(message)
        if status < 400 or status in (401, 403, 407, 410):
            return ConfigurationError("endpoint_refused", message)
        if _RATE_LIMIT.search(words):  # a 413 is one request that is larger than the account may send in a minute
            return RequestRejected(message) if status == 413 else ProviderUnavailable(message, throttled=True)
        if _SETTING_PARAM.match(param):
            return ConfigurationError("endpoint_refused", message)
        if _OVERFLOW.search(words) or (len(self._counts()) > 1 and re.search(r"\btokens\b", words)):
            return ContextOverflow(message)
        is_setting = _BAD_SETTING.search(words) and not _IN_CONVERSATION.match(param)
        return ConfigurationError("endpoint_refused", message) if is_setting else None

    def is_small(self, budget: int) -> bool:
        """True if this reply budget is no cause of an overflow: under an eighth of any other count that is named."""
        return budget <= max(_SMALL_BUDGET, min(self._counts() - {budget}, default=0) / 8)

    def _counts(self) -> set[int]:
        """The numbers in the error that are large enough to be the size of a prompt or a context window."""
        numbers = re.findall(r"(?<![\w-])\d{1,3}(?:,?\d{3}){1,2}(?![\w-])", self._words)
        return {int(each.replace(",", "")) for each in numbers}

    @cached_property
    def _fields(self) -> list[tuple[str, Any]]:
        try:
            return list(_fields_in(json.loads(self.text), "error"))
        except (ValueError, RecursionError):
            return [("error", self.text)]

    @cached_property
    def _words(self) -> str:
        texts = (value[:1000] for key, value in self._fields if key in _DESCRIBING_FIELDS and isinstance(value, str))
        return "\n".join(texts)[:4000]

    def _status(self) -> int:
        if self.status >= 300:
            return self.status
        if isinstance(code := self.value("code"), int) and 400 <= code < 600:
            return code
        return next((status for status, words in _STATUS_OF_WORDS.items() if words.search(self._words)), self.status)

    def _retry_after(self) -> float:
        """The seconds to wait. The header may have milliseconds, as at OpenAI and Azure, seconds or a date."""
        for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            if number := re.fullmatch(r"[0-9]+(\.[0-9]+)?", self.headers.get(name, "")):
                return float(number[0]) * unit
        with suppress(ValueError, OverflowError):
            return parsedate_to_datetime(self.headers.get("retry-after", "")).timestamp() - time.time()
        return 0


def _fields_in(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each value with its field's name. Only the fields that describe the error are searched further."""
    if isinstance(value, dict) and name in _DESCRIBING_FIELDS:
        for key, each in value.items():
            yield from _fields_in(each, key)
    elif isinstance(value, list) and name in _DESCRIBING_FIELDS:
        for each in value[:10]:
            yield from _fields_in(each, name)
    else:
        yield name, value
