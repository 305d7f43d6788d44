"""/v1/envs"""

from fastapi import APIRouter, Request

from opsgym import registry
from opsgym.contract import AnyEnvironment
from opsgym.wire.envs import EnvDetail, EnvList, EnvSummary
from opsgym_gateway.context import context_of
from opsgym_gateway.guards import AnyKey

router = APIRouter(prefix="/v1/envs", tags=["environments"])


@router.get("")
def list_environments(caller: AnyKey) -> EnvList:
    """The installed environments and their tasks."""
    return EnvList(items=[_summary(registry.find(name)) for name in registry.names()])


@router.get("/{env}")
def get_environment(env: str, request: Request, caller: AnyKey) -> EnvDetail:
    """An environment's rules, tools, default config and JSON schemas."""
    return _detail(registry.find(env)(config=context_of(request).configs.get(env)))


def _summary(env: type[AnyEnvironment]) -> EnvSummary:
    return EnvSummary(
        name=env.name,
        version=env.version,
        description=env.description,
        tasks=dict(env.tasks),
        policies=list(env.policies),
    )


def _detail(env: AnyEnvironment) -> EnvDetail:
    models = {
        "action": env.action_type,
        "observation": env.observation_type,
        "config": env.config_type,
        "options": env.options_type,
    }
    return EnvDetail(
        **dict(_summary(type(env))),
        rules=env.rules(),
        tools=env.tools(),
        config=env.config.model_dump(mode="json"),
        schemas={role: model.model_json_schema() for role, model in models.items()},
    )
