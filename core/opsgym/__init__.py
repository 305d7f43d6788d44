"""Business-operations environments for testing and training LLM agents."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opsgym.audit import check_env
    from opsgym.client import AsyncClient, Client
    from opsgym.env import Env, make
    from opsgym.environment import Chance, Config, Environment, Options, Policy, Privileged, Seat, Task, Transition
    from opsgym.errors import Conflict, Forbidden, InvalidInput, NotFound, OpsgymError, Unavailable
    from opsgym.types import Cause, Grade, Info, Json, Progress, Scenario
    from opsgym.vector import make_vec
    from opsgym_services.records import Record
    from opsgym_services.tool import Hidden, ToolCall, ToolError, tool

    __version__: str
else:
    # The modules that define the public names, with the quickest to import first.
    _MODULES = (".errors", ".types", "opsgym_services.tool", ".environment", ".env", ".vector", ".client", ".audit")

    def __getattr__(name):
        """Imports each name on first use, so that the `opsgym` command starts without Pydantic or an HTTP client."""
        if name == "__version__":
            return import_module("importlib.metadata").version("opsgym")
        if name not in __all__:
            raise AttributeError(f"module 'opsgym' has no attribute {name!r}")
        modules = (import_module(each, __name__) for each in _MODULES)
        return globals().setdefault(name, next(getattr(each, name) for each in modules if hasattr(each, name)))

    def __dir__():
        return [*__all__, "__version__"]


__all__ = [
    "AsyncClient",
    "Cause",
    "Chance",
    "Client",
    "Config",
    "Conflict",
    "Env",
    "Environment",
    "Forbidden",
    "Grade",
    "Hidden",
    "Info",
    "InvalidInput",
    "Json",
    "NotFound",
    "OpsgymError",
    "Options",
    "Policy",
    "Privileged",
    "Progress",
    "Record",
    "Scenario",
    "Seat",
    "Task",
    "ToolCall",
    "ToolError",
    "Transition",
    "Unavailable",
    "check_env",
    "make",
    "make_vec",
    "tool",
]
