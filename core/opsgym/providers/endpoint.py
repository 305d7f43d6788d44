"""Asks a model's endpoint for one turn. Requests are given in the chat format, whatever the endpoint's API."""

import asyncio
import json
import math
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from opsgym.api.episodes import MALFORMED_CALL, Turn, Usage
from opsgym.api.evaluations import Sampling
from opsgym.errors import InvalidInput
from opsgym.providers import chat, messages, responses
from opsgym.providers.errors import (
    BudgetTooLarge,
    ContextOverflow,
    ErrorReply,
    RequestRejected,
    UnfamiliarRefusal,
)
from opsgym.providers.transport import Transport
from opsgym.providers.usage import load_listed_prices, usage_of
from opsgym.settings import ModelEndpoint
from opsgym.types import Json
from opsgym.validation import clean, merged, storable
from opsgym_services import tracing

Answer = tuple[Turn, Usage]

_APIS = {"chat": chat, "responses": responses, "messages": messages}
_BUDGET_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_REDUCED_BUDGET = "reduced_budget"  # in a request, it replaces the budget that any setting gives
_MOST_SAMPLINGS = 1000


@dataclass
class _Attempts:
    """The requests that have one choice of sampling parameters."""

    any_answered: bool = False
    in_flight: int = 0
    decided: asyncio.Event = field(default_factory=asyncio.Event)  # one was answered, or none is in flight


class Endpoint:
    def __init__(self, config: ModelEndpoint) -> None:
        """Imports an SDK, which takes a second or two. It needs no event loop."""
        self.config = config
        self._api = _APIS[config.api]
        self._transport = Transport(config)
        if config.input_price is None:
            load_listed_prices()
        self._sampling = config.model_dump(include={"temperature", "max_tokens"}, exclude_none=True)
        self._attempts: dict[tuple[object, ...], _Attempts] = defaultdict(_Attempts)

    async def ask(self, request: Json) -> Answer:
        """Makes one attempt. The classes in `errors` say what the caller does after each failure."""
        if tracing.tracer is None:
            return await self._ask(request)
        from opsgym.providers import spans

        return await spans.traced(tracing.tracer, self.config, request, self._ask(request))

    async def _ask(self, request: Json) -> Answer:
        if len(self._attempts) > _MOST_SAMPLINGS:
            self._attempts.clear()
        attempts = self._attempts[tuple(map(request.get, Sampling.model_fields))]
        body, started = self._body(request), time.monotonic()
        attempts.in_flight += 1
        if not attempts.any_answered:
            attempts.decided.clear()
        try:
            text = await self._transport.post(body, self._api.StreamReader)
            if (answer := read_reply(self.config, text, time.monotonic() - started)) is None:
                raise ErrorReply(200, text)
            attempts.any_answered = True
            return answer
        except ErrorReply as error:
            reply = error
        finally:
            attempts.in_flight -= 1
            if attempts.any_answered or not attempts.in_flight:
                attempts.decided.set()
        if reply.is_malformed_call():
            return self._malformed_call(reply, time.monotonic() - started)
        raise await self._error(reply, request, body, attempts)

    async def close(self) -> None:
        await self._transport.close()

    def _body(self, request: Json) -> Json:
        fields = self._sampling | request
        if "max_completion_tokens" in request:  # the newer name, and endpoints refuse the two together
            fields.pop("max_tokens", None)
        reduced = fields.pop(_REDUCED_BUDGET, None)
        body: Json = {"model": self.config.model, **self._api.request_body(self.config, fields)}
        if self.config.stream:
            body["stream"] = True
        body = {name: value for name, value in merged(body, self.config.extra_body).items() if value is not None}
        return body | {name: reduced for name in _BUDGET_FIELDS if reduced and name in body}

    def _malformed_call(self, reply: ErrorReply, seconds: float) -> Answer:
        written = reply.value("failed_generation")
        turn = Turn(content=storable(written) if isinstance(written, str) else None, finish_reason=MALFORMED_CALL)
        turn = turn.model_copy(update={"server_error": self._excerpt(reply)})
        if reported := self._api.read_usage({"usage": reply.value("usage")}):
            return turn, usage_of(self.config, reported, {}, seconds)
        return turn, _unbilled(seconds)

    async def _error(self, reply: ErrorReply, request: Json, body: Json, attempts: _Attempts) -> Exception:
        message = f"The model endpoint answered {reply.status}: {self._excerpt(reply)}"
        if reply.status in (401, 403) and not self.config.api_key_env:
            message += " No key was sent: name its variable with --api-key-env or api_key_env."
        error = reply.error(message)
        budget = next((body[name] for name in _BUDGET_FIELDS if isinstance(body.get(name), int)), 0)
        if isinstance(error, ContextOverflow) and not reply.is_small(budget):
            return BudgetTooLarge(message, request | {_REDUCED_BUDGET: budget // 2})
        if error:
            return error
        # An unfamiliar refusal stops the evaluation only if no request like it is answered. A refusal comes sooner
        # than an answer, so the requests in flight are waited for.
        if not any(each["role"] == "assistant" for each in request["messages"]):
            await attempts.decided.wait()
            if not attempts.any_answered:
                return UnfamiliarRefusal("endpoint_refused", message)
        return RequestRejected(message)

    def _excerpt(self, reply: ErrorReply) -> str:
        return storable(self._transport.redacted(reply.text).strip()[:1000])


def read_reply(config: ModelEndpoint, text: str, seconds: float) -> Answer | None:
    """None if a 200 holds no usable turn."""
    api = _APIS[config.api]
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError, InvalidInput):
        body = json.loads(text, parse_constant=lambda _: None)  # a log-probability may be -Infinity
        body = clean(body, max_depth=100, max_text=math.inf)
        if turn := api.read_turn(body):
            if turn.finish_reason == MALFORMED_CALL and not body.get("usage"):
                return turn, _unbilled(seconds)
            return turn, usage_of(config, api.read_usage(body), body, seconds)
    return None


def _unbilled(seconds: float) -> Usage:
    """An error that reports no usage is counted as free. As unknown, it would fail every evaluation that has a cap."""
    return Usage(prompt_tokens=0, completion_tokens=0, cost=0, requests=1, seconds=round(seconds, 3))
