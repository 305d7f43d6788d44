"""The responses of /v1/envs."""

from pydantic import BaseModel

from opsgym.environment import Task
from opsgym.types import Json


class EnvSummary(BaseModel):
    name: str
    version: int
    description: str
    tasks: dict[str, Task]
    policies: list[str]


class EnvDetail(EnvSummary):
    rules: str
    tools: list[Json]
    config: Json
    schemas: dict[str, Json]


class EnvList(BaseModel):
    items: list[EnvSummary]
