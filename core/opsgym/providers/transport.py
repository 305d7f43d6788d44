"""Sends a request through the provider's SDK, and reads the answer within a time limit and a size limit.

The SDK is given a ready body and returns the raw response. Its typed requests and replies would take more CPU than the
rest of a step, and its stream readers fail on the dialects of compatible servers.
"""

import asyncio
import base64
import json
import logging
import os
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from importlib import import_module
from typing import Any, Protocol
from urllib.parse import parse_qsl, unquote, urlsplit

import aiohttp
import httpx2
from pydantic_core import to_json

from opsgym.providers import azure, network
from opsgym.providers.errors import ConfigurationError, ErrorReply, OversizeReply, ProviderUnavailable
from opsgym.settings import ModelEndpoint
from opsgym.types import Json

MAX_REPLY_BYTES = 8 << 20
_MAX_STREAM_BYTES = 16 * MAX_REPLY_BYTES  # an event takes a few hundred bytes to carry one token
_MAX_STREAM_SECONDS = 3600  # or a stream of nothing but keep-alive comments would never end
_KEEP_ALIVE_SECONDS = 4  # many model servers close a connection after five
_ANTHROPIC_VERSION = "2023-06-01"
_SHORTEST_SECRET = 4


class StreamReader(Protocol):
    """Builds the body of an unstreamed reply from a stream's events."""

    def add(self, event: Json) -> None: ...

    def body(self) -> Json | None:
        """None if the stream has not reached its end."""


class Transport:
    def __init__(self, config: ModelEndpoint) -> None:
        self._config = config
        self._sdk = import_module("anthropic" if config.api == "messages" else "openai")
        for name in (self._sdk.__name__, "httpx2"):  # at lower levels they log URLs and headers
            logging.getLogger(name).setLevel(logging.WARNING)
        address = urlsplit(config.url())
        self._url = address._replace(netloc=address.netloc.rpartition("@")[2]).geturl()
        self._client: Any = None
        self._options: Json = {}
        self._secrets: list[str] = []

    async def post(self, body: Json, new_reader: Callable[[], StreamReader]) -> str:
        """The reply's JSON, whether or not it was streamed. Raises `ErrorReply` for an error's status or event."""
        if self._client is None:
            self._connect()
        try:
            async with asyncio.timeout(self._config.timeout_seconds) as deadline:
                response = await self._client.post(
                    self._url, cast_to=httpx2.Response, content=to_json(body), options=self._options, stream=True
                )
                try:
                    if "text/event-stream" in response.headers.get("content-type", ""):
                        return await self._read_stream(response, new_reader(), deadline)
                    return await _read(response)
                finally:
                    await response.aclose()
        except TimeoutError:
            advice = "" if self._config.stream else " For long replies, set `stream` or raise `timeout_seconds`."
            raise ProviderUnavailable(f"The model endpoint did not reply in time.{advice}", timed_out=True) from None
        except (self._sdk.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError) as error:
            raise self._failure(error) from None

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()

    def redacted(self, text: str) -> str:
        """Servers repeat keys and headers in their errors."""
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text

    def _connect(self) -> None:
        headers = self._headers()
        http = self._sdk.DefaultAioHttpClient(
            **network.client_options(self._url),
            limits=httpx2.Limits(max_connections=0, keepalive_expiry=_KEEP_ALIVE_SECONDS),  # None would mean 100
            follow_redirects=False,
            event_hooks={"response": [_raise_unless_successful]},
        )
        # Given no key or URL, an SDK reads one from the environment. The real key is among the headers.
        options = {"api_key": "unused", "base_url": self._url.partition("?")[0], "max_retries": 0, "timeout": None}
        if self._config.api == "messages":
            self._client = self._sdk.AsyncAnthropic(**options, http_client=http, open_telemetry=False)
        else:
            self._client = self._sdk.AsyncOpenAI(**options, http_client=http)
        # The SDK's own headers are left out, because variables such as OPENAI_CUSTOM_HEADERS add to them.
        omitted = dict.fromkeys(map(str.lower, ["authorization", *self._client.default_headers]), self._sdk.omit)
        self._options = {"headers": omitted | {"user-agent": self._client.user_agent} | headers}

    def _headers(self) -> dict[str, str]:
        config, address = self._config, urlsplit(self._config.base_url)
        secret = {}
        if key := _api_key(config):
            secret["authorization"] = f"Bearer {key}"
            if config.api == "messages":
                secret["x-api-key"] = key
            elif azure.is_azure(address):
                secret |= azure.key_headers(key)
        if address.username is not None:
            login = unquote(f"{address.username}:{address.password or ''}")
            secret["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        secret |= {name.lower(): value.get_secret_value() for name, value in config.extra_headers.items()}

        values = [*secret.values(), *(value for name, value in parse_qsl(address.query) if name != "api-version")]
        values += [value.partition(" ")[2] for value in values]  # the token without its scheme
        values += [json.dumps(value)[1:-1] for value in values]
        self._secrets = sorted({each for each in values if len(each) >= _SHORTEST_SECRET}, key=len, reverse=True)
        version = {"anthropic-version": _ANTHROPIC_VERSION} if config.api == "messages" else {}
        return {"accept": "application/json", "content-type": "application/json", **version, **secret}

    async def _read_stream(self, response: httpx2.Response, reader: StreamReader, deadline: asyncio.Timeout) -> str:
        """Whatever arrives renews the deadline, so that it bounds silence."""
        now, silence = asyncio.get_running_loop().time, self._config.timeout_seconds
        latest = now() + max(silence, _MAX_STREAM_SECONDS)
        async with aclosing(_events(response, lambda: deadline.reschedule(min(now() + silence, latest)))) as events:
            async for data in events:
                if data == b"[DONE]":
                    reader.add({"type": "done"})
                    break
                try:
                    event = json.loads(data)
                    if event.get("error") or event.get("type") == "error" or event.get("object") == "error":
                        raise ErrorReply(response.status_code, data.decode())
                    reader.add(event)
                except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                    raise ErrorReply(response.status_code, data.decode(errors="replace")) from None
        if (body := reader.body()) is None:
            raise ProviderUnavailable("The model endpoint's stream ended before its reply did.")
        if len(whole := json.dumps(body)) > MAX_REPLY_BYTES:
            raise _oversize()
        return whole

    def _failure(self, error: BaseException) -> BaseException:
        """An SDK wraps what was raised beneath it, so the first cause that says what happened is found."""
        while error.__cause__ and not isinstance(error, aiohttp.ClientError):
            error = error.__cause__
        if isinstance(error, ErrorReply | OversizeReply):
            return error
        # The text of a ClientResponseError would repeat the request's URL and headers.
        cause = error.message if isinstance(error, aiohttp.ClientResponseError) else error
        return ProviderUnavailable(self.redacted(f"The model endpoint did not answer: {type(error).__name__}: {cause}"))


def _api_key(config: ModelEndpoint) -> str | None:
    if config.api_key_env is None:
        return None
    key = os.environ.get(config.api_key_env, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        detail = f"The variable {config.api_key_env}, which should hold the model's key, is empty or no key."
        raise ConfigurationError("missing_model_key", detail)
    return key


async def _raise_unless_successful(response: httpx2.Response) -> None:
    """Runs before the SDK sees the response, since it would read an error's body of any size."""
    if not response.is_success:
        raise ErrorReply(response.status_code, await _read(response), response.headers)


async def _read(response: httpx2.Response) -> str:
    chunks, size = [], 0
    async for chunk in response.aiter_bytes():
        if (size := size + len(chunk)) > MAX_REPLY_BYTES:
            raise _oversize()
        chunks.append(chunk)
    return b"".join(chunks).decode(errors="replace")


_LINE_END = re.compile(rb"\r?\n")


async def _events(response: httpx2.Response, on_bytes: Callable[[], None]) -> AsyncGenerator[bytes, None]:
    """The data of each server-sent event."""
    unfinished, size = bytearray(), 0
    data: list[bytes] = []
    async for chunk in response.aiter_bytes():
        on_bytes()
        unfinished += chunk
        if (size := size + len(chunk)) > _MAX_STREAM_BYTES or len(unfinished) + sum(map(len, data)) > MAX_REPLY_BYTES:
            raise _oversize()
        if b"\n" in chunk:
            *lines, rest = _LINE_END.split(unfinished)
            unfinished = bytearray(rest)
            for line in lines:
                if line.startswith(b"data:"):
                    data.append(line[5:])
                elif not line and data:
                    if event := b"\n".join(data).strip():
                        yield event
                    data = []
    if unfinished.startswith(b"data:"):  # some servers do not end their last event
        data.append(bytes(unfinished[5:]))
    if event := b"\n".join(data).strip():
        yield event


def _oversize() -> OversizeReply:
    return OversizeReply(f"The model endpoint's reply was larger than {MAX_REPLY_BYTES:,} bytes, so it was dropped.")
