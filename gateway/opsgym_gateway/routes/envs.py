"""/v1/envs"""

from functools import cache

from fastapi import APIRouter

from opsgym import registry
from opsgym.wire.envs import EnvDetail, EnvList
from opsgym_gateway.guards import AnyKey

router = APIRouter(prefix="/v1/envs", tags=["environments"])


@router.get("")
def list_environments(caller: AnyKey) -> EnvList:
    """The installed environments and their tasks."""
    return EnvList(items=[_describe(name) for name in registry.names()])


@router.get("/{env}")
def get_environment(env: str, caller: AnyKey) -> EnvDetail:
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
