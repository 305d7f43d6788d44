"""A request as a value, which either client can send."""

from collections.abc import Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

import httpx

from opsgym.client.downloads import Destination
from opsgym.types import Json
from opsgym.validation import parse
from opsgym_services.records import Record

if TYPE_CHECKING:
    from opsgym.client import AsyncClient, Client

P = ParamSpec("P")
ReplyT = TypeVar("ReplyT")
ResultsT = TypeVar("ResultsT", covariant=True)


@dataclass(frozen=True)
class Call(Generic[ReplyT]):
    read: Callable[[bytes], ReplyT]
    method: str
    path: str
    body: Record | bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    sparse: bool = False  # send only the body's fields that were set, since a null there means something
    slow: bool = False  # it takes longer as the history grows, so it gets a long timeout
    form: Json | None = None  # httpx's `data` and `files`, sent in place of a JSON body
    into: Destination | None = None  # where to write a streamed reply


class MultiCall(Protocol[ResultsT]):
    """Several requests with one result, which keeps whatever was answered before the server became unavailable."""

    @property
    def results(self) -> ResultsT: ...
    @property
    def was_answered(self) -> bool: ...
    def calls(self) -> Iterator[Call[None]]: ...


class RequestMethod(Generic[P, ReplyT]):
    """Turns a method that describes a call into one that sends it, or on `AsyncClient` into one to await."""

    def __init__(self, describe: Callable[Concatenate[Any, P], Call[ReplyT] | MultiCall[ReplyT]]) -> None:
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
    """Append the fields as a query, leaving out None. An age such as "30d" is converted to a time."""
    query = parse(model, {name: value for name, value in fields.items() if value is not None}, "query")
    return f"{path}?{httpx.QueryParams(query.model_dump(mode='json', exclude_unset=True))}"
