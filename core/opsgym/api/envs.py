"""The responses of /v1/envs."""

from pydantic import BaseModel, Field

from opsgym.environment import Task
from opsgym.types import Json


class EnvSummary(BaseModel):
    name: str
    version: int
    description: str
    tasks: dict[str, Task]
    policies: list[str]
    dataset_policies: list[str] | None = Field(None, description="Its policies on a dataset, if it can play one.")


class EnvDetail(EnvSummary):
    rules: str
    tools: list[Json]
    config: Json
    schemas: dict[str, Json]


class EnvList(BaseModel):
    items: list[EnvSummary]
