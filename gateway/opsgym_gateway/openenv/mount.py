"""An environment as served at one path: /envs/NAME, or /envs/NAME/PRESET."""

from dataclasses import dataclass
from functools import cached_property

from starlette.requests import HTTPConnection

from opsgym import registry
from opsgym.environment import AnyEnvironment
from opsgym.types import Json


@dataclass
class EnvMount:
    name: str
    preset: str = ""

    @property
    def options(self) -> Json:
        return registry.find(self.name).presets.get(self.preset, {})

    @property
    def cookie_name(self) -> str:
        return "_".join(filter(None, ("opsgym", self.name, self.preset))).replace("/", "_")

    @cached_property
    def env(self) -> AnyEnvironment:
        """An instance for the first task, for requests that come before any episode."""
        return registry.find(self.name)(options=self.options)

    @cached_property
    def option_names(self) -> set[str]:
        return set(self.env.options_type.model_fields)


def mount_of(connection: HTTPConnection) -> EnvMount:
    mount: EnvMount = connection.app.state.mount
    return mount
