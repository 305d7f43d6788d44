"""A tool is a pure, type-hinted function that belongs to a service. A call to one is a value."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, create_model

P = ParamSpec("P")
T = TypeVar("T")

_HIDDEN = object()
Hidden = Annotated[T, _HIDDEN]
"""Marks a parameter that the environment fills from its state, as in `order: Hidden[Order]`."""

_THREADS_PER_TOOL = 32


class ToolError(Exception):
    """The tool refuses the call, for example because the order is unknown. The agent may read the message."""


class Tool(Generic[P]):
    """Calling a tool only describes the call. Whoever holds the `ToolCall` decides where it runs."""

    def __init__(self, service: str, function: Callable[P, BaseModel], quick: bool) -> None:
        self.service = service
        self.name = function.__name__
        self.function = function
        self.quick = quick
        self._parameters = inspect.signature(function).parameters
        if any(each.kind is not each.KEYWORD_ONLY for each in self._parameters.values()):
            raise TypeError(f"The parameters of the tool {self.name} must be keyword-only: def {self.name}(*, ...).")
        if missing := {*self._parameters, "return"} - inspect.get_annotations(function).keys():
            raise TypeError(f"The tool {self.name} needs a type hint for: {', '.join(sorted(missing))}.")
        if inspect.iscoroutinefunction(function):
            raise TypeError(f"The tool {self.name} must be an ordinary function, not an async one.")

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> "ToolCall":
        if args:
            raise TypeError(f"The tool {self.name} takes keyword arguments only.")
        return ToolCall(self, kwargs)

    def schema(self) -> dict[str, Any]:
        """The tool as an item of `Environment.tools()`: its name, docstring and parameters, less the hidden ones."""
        parameters = self._model(without=self.hidden).model_json_schema()
        return {"name": self.name, "description": inspect.getdoc(self.function) or "", "parameters": parameters}

    @cached_property
    def hidden(self) -> frozenset[str]:
        return frozenset(name for name in self._parameters if _HIDDEN in get_args(self._hints[name]))

    @cached_property
    def input(self) -> type[BaseModel]:
        return self._model(without=frozenset())

    @cached_property
    def output(self) -> TypeAdapter[BaseModel]:
        return TypeAdapter(self._hints["return"])

    @cached_property
    def threads(self) -> ThreadPoolExecutor:
        """Each tool has its own, so that many calls to a slow tool leave threads for the other tools."""
        return ThreadPoolExecutor(_THREADS_PER_TOOL, f"tool-{self.name}")

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    def _model(self, without: frozenset[str]) -> type[BaseModel]:
        fields: dict[str, Any] = {
            name: (self._hints[name], ... if each.default is each.empty else each.default)
            for name, each in self._parameters.items()
            if name not in without
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)


ToolResult = BaseModel | ToolError


@dataclass(slots=True)
class ToolCall:
    """A tool with its arguments. `Environment.service_call` returns one, or a list of them."""

    tool: Tool[...]
    input: dict[str, Any]

    def run(self) -> ToolResult:
        try:
            return self.tool.function(**self.input)
        except ToolError as error:
            return error

    async def run_in_thread(self) -> ToolResult:
        # The copied context carries the request's id into the tool's log lines.
        return await asyncio.wrap_future(self.tool.threads.submit(copy_context().run, self.run))


def tool(service: str, *, quick: bool = False) -> Callable[[Callable[P, BaseModel]], Tool[P]]:
    """Make a function a tool of `service`. It takes keyword-only parameters and returns a `Record`.

    A server runs each call in a thread, so a slow tool delays no other. Set `quick` if the tool never waits and takes
    under about a millisecond: its calls then run on the event loop and share HTTP requests, which is cheaper.
    """
    return lambda function: Tool(service, function, quick)


def same_id(given: str, known: str) -> bool:
    """Ids match whatever their case, padding or leading "#"."""
    return given.strip().lstrip("#").upper() == known.upper()


def require_id(kind: str, given: str, known: str) -> None:
    if given != known and not same_id(given, known):
        raise ToolError(f"There is no {kind} {given[:40]!r}.")
