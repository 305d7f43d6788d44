"""Business-operations environments for testing and training LLM agents."""

from opsgym.env import Env, make
from opsgym.errors import Conflict, InvalidInput, NotFound, OpsgymError, Unavailable

__all__ = ["Conflict", "Env", "InvalidInput", "NotFound", "OpsgymError", "Unavailable", "make"]
