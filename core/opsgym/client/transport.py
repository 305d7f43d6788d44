"""Sends a call, which is always safe to repeat, and raises the server's errors as opsgym's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import httpx
from tenacity import AsyncRetrying, Retrying, retry_if_exception_type, stop_before_delay, wait_random_exponential

from opsgym.errors import BY_STATUS, InvalidInput, OpsgymError, Unavailable
from opsgym.http import client_settings
from opsgym_services.records import Record

ReplyT = TypeVar("ReplyT")
HttpT = TypeVar("HttpT", httpx.Client, httpx.AsyncClient)


@dataclass(frozen=True)
class Call(Generic[ReplyT]):
    read: Callable[[bytes], ReplyT]
    method: str
    path: str
    body: Record | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    sparse: bool = False  # send only the body's fields that were set, since a null there means something


class _Transport(Generic[HttpT]):
    _http_type: type[HttpT]

    def __init__(self, url: str, key: str | None, patience: float) -> None:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InvalidInput("bad_url", "The server's URL must look like http://localhost:8000.")
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InvalidInput("bad_key", "That API key holds characters that no key has.")
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        settings: dict[str, Any] = client_settings(url) | {"base_url": url, "headers": headers, "timeout": 30}
        self.http: HttpT = self._http_type(**settings)
        self._place = str(address.copy_with(userinfo=b""))
        self._patience = patience

    def _request(self, call: Call[Any]) -> dict[str, Any]:
        content = call.body.model_dump_json(exclude_unset=call.sparse) if call.body else None
        return {"method": call.method, "url": call.path, "content": content, "headers": call.headers}

    def _retries(self) -> dict[str, Any]:
        return {
            "retry": retry_if_exception_type(Unavailable),
            "stop": stop_before_delay(self._patience),
            "wait": wait_random_exponential(0.05, max=2),
            "reraise": True,
        }

    def _no_answer(self, error: httpx.RequestError) -> Unavailable:
        return Unavailable("no_server", f"No answer from {self._place}: {str(error) or type(error).__name__}")

    def _read(self, call: Call[ReplyT], response: httpx.Response) -> ReplyT:
        try:
            if response.is_success:
                return call.read(response.content)
            problem = response.json()
            fields = problem["code"], problem["detail"], problem.get("choices")
        except (ValueError, KeyError, TypeError):
            fields = ("bad_reply", f"{self._place} answered {response.status_code}, and not as opsgym does.", None)
        status = 503 if response.status_code in (502, 504) else response.status_code
        raise BY_STATUS.get(status, OpsgymError)(*fields)


class Transport(_Transport[httpx.Client]):
    _http_type = httpx.Client

    def send(self, call: Call[ReplyT]) -> ReplyT:
        reply: ReplyT = Retrying(**self._retries())(self._once, call)
        return reply

    def _once(self, call: Call[ReplyT]) -> ReplyT:
        try:
            return self._read(call, self.http.request(**self._request(call)))
        except httpx.RequestError as error:
            raise self._no_answer(error) from None


class AsyncTransport(_Transport[httpx.AsyncClient]):
    _http_type = httpx.AsyncClient

    async def send(self, call: Call[ReplyT]) -> ReplyT:
        return await AsyncRetrying(**self._retries())(self._once, call)

    async def _once(self, call: Call[ReplyT]) -> ReplyT:
        try:
            return self._read(call, await self.http.request(**self._request(call)))
        except httpx.RequestError as error:
            raise self._no_answer(error) from None
