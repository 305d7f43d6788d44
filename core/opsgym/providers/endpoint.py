"""Asks an OpenAI-compatible chat completions endpoint for one turn."""

import json
import math
import os
import time
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
from pydantic_core import to_json

from opsgym.api.episodes import MOST_TOKENS, Turn, Usage
from opsgym.errors import InvalidInput
from opsgym.http import is_loopback
from opsgym.providers.errors import ConfigurationError, OversizeReply, ProviderUnavailable, error_for_response
from opsgym.settings import ModelEndpoint
from opsgym.types import Json
from opsgym.validation import clean


def read_completion(text: str) -> tuple[Turn, Usage] | None:
    """None if a 200 holds no usable completion."""
    try:
        body = json.loads(text)
        choice = body["choices"][0]
        message = clean(choice["message"], max_depth=100, max_text=math.inf)
        content, reasoning = (message.get("content"), message.get("reasoning_content") or message.get("reasoning"))
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        turn = Turn(
            content=content,
            tool_calls=[_tool_call(call) for call in message.get("tool_calls") or ()] or None,
            reasoning=reasoning if isinstance(reasoning, str) else None,
            finish_reason=clean(choice.get("finish_reason")),
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, InvalidInput):
        return None
    return None if turn.finish_reason == "error" else (turn, _usage(body.get("usage")))


def _usage(given: Any) -> Usage:
    """Some routers also report what the request cost."""
    kinds: Json = {"prompt_tokens": int, "completion_tokens": int, "cost": int | float}
    found: Json = {name: given.get(name) if isinstance(given, dict) else None for name in kinds}
    return Usage(
        **{name: each for name, each in found.items() if isinstance(each, kinds[name]) and 0 <= each <= MOST_TOKENS}
    )


def _tool_call(call: Any) -> Json:
    """The call with its arguments as the text that the protocol specifies, even if they came as an object."""
    arguments = call["function"].get("arguments")
    text = arguments if isinstance(arguments, str) else json.dumps({} if arguments is None else arguments)
    function = {"name": str(call["function"].get("name") or ""), "arguments": text}
    return {**call, "id": str(call.get("id") or ""), "type": "function", "function": function}


Answer = tuple[Turn, Usage]

MAX_REPLY_BYTES = 8 << 20
_KEEP_ALIVE_SECONDS = 4  # many model servers close a connection after five


def _api_key(config: ModelEndpoint) -> str | None:
    if config.api_key_env is None:
        return None
    key = os.environ.get(config.api_key_env, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        detail = f"The variable {config.api_key_env}, which should hold the model's key, is empty or no key."
        raise ConfigurationError("missing_model_key", detail)
    return key


class Endpoint:
    def __init__(self, config: ModelEndpoint) -> None:
        self.config = config
        self._url = config.url_of("chat/completions")
        address, proxies = httpx.URL(self._url), getproxies()
        is_direct = is_loopback(address.host) or proxy_bypass(address.host)
        self._proxy = None if is_direct else proxies.get(address.scheme) or proxies.get("all")
        self._ssl = httpx.create_ssl_context() if address.scheme == "https" else None
        self._session: aiohttp.ClientSession | None = None

    async def ask(self, request: Json) -> Answer:
        """Makes one attempt. The caller retries after `ProviderUnavailable`."""
        sampling = self.config.model_dump(include={"temperature", "max_tokens"}, exclude_none=True)
        if "max_completion_tokens" in request:  # the newer name, and endpoints refuse the two together
            sampling.pop("max_tokens", None)
        body: Json = {"model": self.config.model, **sampling, **request}
        key, started = _api_key(self.config), time.monotonic()
        try:
            response = await self._post(body, {"Authorization": f"Bearer {key}"} if key else {})
        except TimeoutError:
            raise ProviderUnavailable("The model endpoint gave no whole reply in time.", timed_out=True) from None
        except aiohttp.ClientError as error:
            # The text of a ClientResponseError would repeat the request's URL and headers.
            cause = error.message if isinstance(error, aiohttp.ClientResponseError) else error
            raise ProviderUnavailable(f"The model endpoint did not answer: {type(error).__name__}: {cause}") from None
        text = response.text
        if response.is_success and (completion := read_completion(text)):
            return completion[0], self._priced(completion[1], time.monotonic() - started)
        first_turn = all(message["role"] != "assistant" for message in body["messages"])
        if response.status_code in (401, 403) and not key:
            text = f"{text.strip()[:800]} No key was sent: name its variable with --api-key-env or api_key_env."
        raise error_for_response(response, text.replace(key, "[key]") if key else text, first_turn=first_turn)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _post(self, body: Json, headers: dict[str, str]) -> httpx.Response:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=self._ssl or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(self.config.timeout_seconds),
            headers={"Content-Type": "application/json"},
        )
        async with self._session.post(
            self._url, data=to_json(body), headers=headers, proxy=self._proxy, allow_redirects=False
        ) as response:
            fields = [each for each in response.raw_headers if each[0].lower() != b"content-encoding"]  # decompressed
            chunks, size = [], 0
            async for chunk in response.content.iter_any():  # aiohttp decompresses only as much as is read
                if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                    detail = f"The model endpoint's reply was larger than {MAX_REPLY_BYTES:,} bytes, so it was dropped."
                    raise OversizeReply(detail)
                chunks.append(chunk)
            return httpx.Response(response.status, headers=fields, content=b"".join(chunks))

    def _priced(self, usage: Usage, seconds: float) -> Usage:
        """Adds the cost and the duration. Configured prices take precedence over a cost that the endpoint reports."""
        prices = (usage.prompt_tokens, self.config.input_price), (usage.completion_tokens, self.config.output_price)
        costs = [tokens * price / 1e6 for tokens, price in prices if tokens is not None and price is not None]
        cost = round(sum(costs), 9) if len(costs) == len(prices) else usage.cost
        return usage.model_copy(update={"cost": cost, "requests": 1, "seconds": round(seconds, 3)})
