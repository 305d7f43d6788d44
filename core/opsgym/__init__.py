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
    from opsgym_services.records import Record

    __version__: str
else:
    _HOMES = ("errors", "types", "environment", "env", "client", "audit")  # the cheapest first

    def __getattr__(name):
        """Each name loads on first use, so that the command starts without Pydantic's models or an HTTP client."""
        if name == "__version__":
            return import_module("importlib.metadata").version("opsgym")
        if name not in __all__:
            raise AttributeError(f"module 'opsgym' has no attribute {name!r}")
        homes = (import_module(f"opsgym.{each}") for each in _HOMES)
        return globals().setdefault(name, next(getattr(home, name) for home in homes if hasattr(home, name)))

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
    "Transition",
    "Unavailable",
    "check_env",
    "make",
]
