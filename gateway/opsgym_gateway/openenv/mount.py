"""One path at which an environment is served."""

from dataclasses import dataclass
from functools import cached_property

from starlette.requests import HTTPConnection

from opsgym import registry
from opsgym.environment import AnyEnvironment
from opsgym.types import Json


@dataclass
class EnvMount:
    env: str
    path: str = ""  # one of its presets, or none

    @property
    def options(self) -> Json:
        return registry.find(self.env).presets.get(self.path, {})

    @cached_property
    def rules(self) -> AnyEnvironment:
        """The first task's, for what is asked before there is an episode."""
        return registry.find(self.env)(options=self.options)


def mount_of(connection: HTTPConnection) -> EnvMount:
    entrance: EnvMount = connection.app.state.entrance
    return entrance
