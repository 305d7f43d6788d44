"""Business-operations environments for testing and training LLM agents."""

from opsgym.contract import Chance, Config, Environment, Options, Privileged, Task, Transition
from opsgym.env import Env, make
from opsgym.errors import Conflict, InvalidInput, NotFound, OpsgymError, Unavailable
from opsgym.types import Grade, Progress, Scenario
from opsgym_services.records import Record

__all__ = [
    "Chance",
    "Config",
    "Conflict",
    "Env",
    "Environment",
    "Grade",
    "InvalidInput",
    "NotFound",
    "OpsgymError",
    "Options",
    "Privileged",
    "Progress",
    "Record",
    "Scenario",
    "Task",
    "Transition",
    "Unavailable",
    "make",
]
