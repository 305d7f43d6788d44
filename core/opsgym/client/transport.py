"""Sends a request, which is always safe to repeat, and raises the server's errors as opsgym's own."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import httpx
import tenacity

from opsgym.client.downloads import receiving
from opsgym.client.request import Call, MultiCall, ReplyT
from opsgym.errors import BY_STATUS, Busy, InvalidInput, OpsgymError, Unavailable
from opsgym.http import client_settings
from opsgym_services import tracing
from opsgym_services.records import Record


def no_answer(server: str, error: httpx.RequestError) -> Unavailable:
    advice = ". Is `opsgym serve` or a gateway running there?" if isinstance(error, httpx.ConnectError) else ""
    return Unavailable("no_server", f"No answer from {server}: {str(error) or type(error).__name__}{advice}")


def read_reply(server: str, response: httpx.Response, read: Callable[[bytes], ReplyT]) -> ReplyT:
    try:
        if response.is_success:
            return read(response.content)
        problem = response.json()
        advice = " Set OPSGYM_API_KEY to a valid one." if response.status_code == 401 else ""
        fields = problem["code"], problem["detail"] + advice, problem.get("choices")
    except (ValueError, KeyError, TypeError):
        fields = ("bad_reply", f"{server} answered {response.status_code}, but not in opsgym's format.", None)
    status = 503 if response.status_code in (502, 504) else response.status_code
    error = BY_STATUS.get(status, OpsgymError)(*fields)
    if isinstance(error, Busy) and error.code == "overloaded":
        asked = response.headers.get("retry-after", "")
        error.retry_after = int(asked) if asked.isdecimal() else 0
    raise error


HttpT = TypeVar("HttpT", httpx.Client, httpx.AsyncClient)

_TIMEOUT = 30
_SLOW_TIMEOUT = 3600
_BACKOFF = tenacity.wait_random_exponential(0.05, max=2)


def _key(given: str | None, address: httpx.URL) -> str:
    """The key from `api_key` or the URL, which must agree, or else from OPSGYM_API_KEY."""
    in_url = address.password or address.username
    if given is None:
        return (in_url or os.environ.get("OPSGYM_API_KEY", "")).strip()
    if in_url and in_url != given.strip():
        raise InvalidInput("two_keys", "The URL holds one API key and api_key is another. Give only one of them.")
    return given.strip()


@contextmanager
def _keeping_answers(multi: MultiCall[Any]) -> Iterator[None]:
    try:
        yield
    except Unavailable:
        if not multi.was_answered:
            raise


class _Transport(Generic[HttpT]):
    _http_type: type[HttpT]

    def __init__(self, url: str, key: str | None, patience: float) -> None:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InvalidInput("bad_url", "The server's URL must look like http://localhost:8000.")
        key = _key(key, address)
        address = address.copy_with(userinfo=b"")
        if not (key.isascii() and key.isprintable()):
            raise InvalidInput("bad_key", "An API key holds only printable ASCII characters, and this one has others.")
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        settings: dict[str, Any] = client_settings(url) | {"base_url": address, "headers": headers}
        self.http: HttpT = self._http_type(**settings)
        self._server = str(address)
        self._patience = patience

    def _request(self, call: Call[Any]) -> dict[str, Any]:
        content = call.body.model_dump_json(exclude_unset=call.sparse) if isinstance(call.body, Record) else call.body
        timeout = httpx.Timeout(_TIMEOUT, read=_SLOW_TIMEOUT if call.slow else _TIMEOUT)
        if call.form:
            content_type = f"multipart/form-data; boundary={uuid.uuid4().hex}"  # it replaces the default, which is JSON
            return call.form | {"headers": {"Content-Type": content_type}, "timeout": timeout}
        return {"content": content, "headers": {**call.headers, **tracing.context()}, "timeout": timeout}

    def _retries(self) -> dict[str, Any]:
        return {
            "retry": tenacity.retry_if_exception_type(Unavailable),
            "stop": tenacity.stop_before_delay(self._patience),
            "wait": self._wait,
            "reraise": True,
        }

    def _wait(self, attempt: tenacity.RetryCallState) -> float:
        """Back off, and add the server's Retry-After, capped at half of `patience` so that another try fits."""
        error = attempt.outcome and attempt.outcome.exception()
        return _BACKOFF(attempt) + (min(error.retry_after, self._patience / 2) if isinstance(error, Busy) else 0)


class Transport(_Transport[httpx.Client]):
    _http_type = httpx.Client

    def send(self, call: Call[ReplyT] | MultiCall[ReplyT]) -> ReplyT:
        retrying = tenacity.Retrying(**self._retries())
        if isinstance(call, Call):
            reply: ReplyT = retrying(self._send_once, call)
            return reply
        with _keeping_answers(call):
            retrying(self._send_each, call)
        return call.results

    def _send_each(self, multi: MultiCall[Any]) -> None:
        for call in multi.calls():
            self._send_once(call)

    def _send_once(self, call: Call[ReplyT]) -> ReplyT:
        try:
            with self.http.stream(call.method, call.path, **self._request(call)) as response:
                if call.into is None or not response.is_success:
                    response.read()
                    return read_reply(self._server, response, call.read)
                with receiving(call.into) as write:
                    for chunk in response.iter_bytes():
                        write(chunk)
                return call.read(b"")
        except httpx.RequestError as error:
            raise no_answer(self._server, error) from None


class AsyncTransport(_Transport[httpx.AsyncClient]):
    _http_type = httpx.AsyncClient

    async def send(self, call: Call[ReplyT] | MultiCall[ReplyT]) -> ReplyT:
        retrying = tenacity.AsyncRetrying(**self._retries())
        if isinstance(call, Call):
            return await retrying(self._send_once, call)
        with _keeping_answers(call):
            await retrying(self._send_each, call)
        return call.results

    async def _send_each(self, multi: MultiCall[Any]) -> None:
        for call in multi.calls():
            await self._send_once(call)

    async def _send_once(self, call: Call[ReplyT]) -> ReplyT:
        try:
            async with self.http.stream(call.method, call.path, **self._request(call)) as response:
                if call.into is None or not response.is_success:
                    await response.aread()
                    return read_reply(self._server, response, call.read)
                with receiving(call.into) as write:
                    async for chunk in response.aiter_bytes():
                        write(chunk)
                return call.read(b"")
        except httpx.RequestError as error:
            raise no_answer(self._server, error) from None
