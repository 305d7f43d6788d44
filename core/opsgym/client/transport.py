"""Sends a call, which is always safe to repeat, and raises the server's errors as opsgym's own."""

import os
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

import httpx
from tenacity import AsyncRetrying, Retrying, retry_if_exception_type, stop_before_delay, wait_random_exponential

from opsgym.errors import BY_STATUS, InvalidInput, OpsgymError, Unavailable
from opsgym.http import client_settings
from opsgym.types import Json
from opsgym.validation import parse
from opsgym_services.records import Record

if TYPE_CHECKING:
    from opsgym.client import AsyncClient, Client

P = ParamSpec("P")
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


class Sent(Generic[P, ReplyT]):
    """Turns a method that describes a call into one that sends it, or on `AsyncClient` into one to await."""

    def __init__(self, describe: Callable[Concatenate[Any, P], Call[ReplyT]]) -> None:
        def send(client: Any, /, *args: Any, **kwargs: Any) -> Any:
            return client._transport.send(describe(client, *args, **kwargs))

        self._send: Any = wraps(describe)(send)

    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[P, ReplyT]: ...
    @overload
    def __get__(self, client: "AsyncClient", owner: type) -> Callable[P, Coroutine[Any, Any, ReplyT]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self._send.__get__(client, owner)


def with_query(path: str, model: type[Record], fields: Json) -> str:
    """None stands for a field that is not given. An age such as "30d" is sent as the time that it now stands for."""
    query = parse(model, {name: value for name, value in fields.items() if value is not None}, "query")
    return f"{path}?{httpx.QueryParams(query.model_dump(mode='json', exclude_unset=True))}"


def _key(given: str | None, address: httpx.URL) -> str:
    """The key in the URL or in `api_key`, which may not disagree, and else the one in OPSGYM_API_KEY."""
    in_url = address.password or address.username
    if given is None:
        return (in_url or os.environ.get("OPSGYM_API_KEY", "")).strip()
    if in_url and in_url != given.strip():
        raise InvalidInput("two_keys", "The URL holds one API key and api_key is another. Give only one of them.")
    return given.strip()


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
            raise InvalidInput("bad_key", "That API key holds characters that no key has.")
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        settings: dict[str, Any] = client_settings(url) | {"base_url": address, "headers": headers, "timeout": 30}
        self.http: HttpT = self._http_type(**settings)
        self._place = str(address)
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
