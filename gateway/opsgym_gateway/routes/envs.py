"""/v1/envs"""

from functools import cache

from fastapi import APIRouter
from pydantic import BaseModel

from opsgym import registry
from opsgym.contract import Task
from opsgym.types import Json

router = APIRouter(prefix="/v1/envs", tags=["environments"])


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


@router.get("")
def list_environments() -> EnvList:
    """The installed environments and their tasks."""
    return EnvList(items=[_describe(name) for name in registry.names()])


@router.get("/{env}")
def get_environment(env: str) -> EnvDetail:
    """An environment's rules, tools, default config and JSON schemas."""
    return _describe(env)


@cache
def _describe(name: str) -> EnvDetail:
    env = registry.find(name)()
    models = {
        "action": env.action_type,
        "observation": env.observation_type,
        "config": env.config_type,
        "options": env.options_type,
    }
    return EnvDetail(
        name=env.name,
        version=env.version,
        description=env.description,
        tasks=dict(env.tasks),
        policies=list(env.policies),
        rules=env.rules(),
        tools=env.tools(),
        config=env.config.model_dump(mode="json"),
        schemas={role: model.model_json_schema() for role, model in models.items()},
    )
