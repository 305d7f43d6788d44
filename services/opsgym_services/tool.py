"""A tool is a pure, type-hinted function that belongs to a service. A call to one is a value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, ParamSpec, get_type_hints

from pydantic import BaseModel, TypeAdapter, create_model

P = ParamSpec("P")


class ToolError(Exception):
    """A tool's "no", such as an unknown order. The agent reads its message."""


class Tool(Generic[P]):
    """Calling a tool only describes the call; whoever holds the `ToolCall` decides where it runs."""

    def __init__(self, service: str, function: Callable[P, BaseModel]) -> None:
        self.service = service
        self.name = function.__name__
        self.function = function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> "ToolCall":
        return ToolCall(self, kwargs)

    @cached_property
    def input(self) -> type[BaseModel]:
        hints: dict[str, Any] = get_type_hints(self.function)
        del hints["return"]
        return create_model(self.name, **hints)

    @cached_property
    def output(self) -> TypeAdapter[BaseModel]:
        return TypeAdapter(get_type_hints(self.function)["return"])


@dataclass(frozen=True, slots=True)
class ToolCall:
    tool: Tool[...]
    input: dict[str, Any]

    def run(self) -> BaseModel | ToolError:
        try:
            return self.tool.function(**self.input)
        except ToolError as refusal:
            return refusal


def tool(service: str) -> Callable[[Callable[P, BaseModel]], Tool[P]]:
    """Make a function, whose parameters are keyword-only, a tool of `service`."""
    return lambda function: Tool(service, function)


def same_id(given: str, known: str) -> bool:
    """Ids match whatever their case, padding or leading "#"."""
    return given.strip().lstrip("#").upper() == known.upper()


def require_id(kind: str, given: str, known: str) -> None:
    if not same_id(given, known):
        raise ToolError(f"There is no {kind} {given[:40]!r}.")
