"""The agents that can play an external evaluation. This module is quick to import, unlike the player."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from opsgym.api.evaluations import External
from opsgym.env import Env
from opsgym.settings import ModelEndpoint


@dataclass(frozen=True)
class Program:
    function: Callable[[Env], object]
    concurrency: int
    seconds: float  # for one call


@dataclass(frozen=True)
class ExternalAgent:
    """A program, or else models by the names of their agents."""

    setup: External  # all that the server is told about it
    program: Program | None = None
    models: Mapping[str, ModelEndpoint] = field(default_factory=dict)
