"""Business-operations environments for testing and training LLM agents."""

from importlib import import_module
from typing import TYPE_CHECKING

from opsgym.contract import Chance, Config, Environment, Options, Policy, Privileged, Seat, Task, Transition
from opsgym.env import Env, make
from opsgym.errors import Conflict, Forbidden, InvalidInput, NotFound, OpsgymError, Unavailable
from opsgym.types import Grade, Info, Json, Progress, Scenario
from opsgym_services.records import Record

if TYPE_CHECKING:
    from opsgym.audit import check_env
    from opsgym.client import AsyncClient, Client
else:
    _HOMES = {"AsyncClient": "client", "Client": "client", "check_env": "audit"}

    def __getattr__(name):
        """These load on first use, since they would double the time of every command's start."""
        if name not in _HOMES:
            raise AttributeError(f"module 'opsgym' has no attribute {name!r}")
        return getattr(import_module(f"opsgym.{_HOMES[name]}"), name)


__all__ = [
    "AsyncClient",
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
