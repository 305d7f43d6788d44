"""/v1/envs: lists and describes the installed environments."""

import asyncio

from fastapi import APIRouter, Request
from pydantic import Field

from opsgym import registry
from opsgym.api.envs import EnvDetail, EnvList, EnvSummary
from opsgym.environment import AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.settings import Settings
from opsgym.types import Json
from opsgym.validation import merged
from opsgym_gateway.auth import AnyKey
from opsgym_gateway.context import Context, context_of
from opsgym_gateway.http.openapi import body_of, query_of
from opsgym_gateway.http.parsing import decode, read, read_query
from opsgym_services.records import Record

router = APIRouter(prefix="/v1/envs", tags=["environments"])


class TaskQuery(Record):
    task: str | None = Field(None, description="The first if omitted.")


class EnvQuery(TaskQuery):
    config: str = Field("{}", description="A JSON object, as is `options`.")
    options: str = "{}"


class EnvRequest(TaskQuery):
    config: Json = {}
    options: Json = {}


@router.get("")
def list_environments(caller: AnyKey) -> EnvList:
    """The installed environments and their tasks."""
    return EnvList(items=[_summary(registry.find(name)) for name in registry.names()])


@router.get("/{env}", openapi_extra=query_of(EnvQuery))
def get_environment(env: str, request: Request, caller: AnyKey) -> EnvDetail:
    """An environment's rules, tools, default config and JSON schemas."""
    context, query = context_of(request), read_query(request, EnvQuery)
    config, options = (_json_object(name, getattr(query, name), context.settings) for name in ("config", "options"))
    return _detail(context, env, EnvRequest(task=query.task, config=config, options=options))


@router.post("/{env}", openapi_extra=body_of(EnvRequest, required=False))
async def describe_environment(env: str, request: Request, caller: AnyKey) -> EnvDetail:
    """The same as GET, for options that are too long for a URL, as a dataset's can be. It changes nothing."""
    return await asyncio.to_thread(_detail, context_of(request), env, await read(request, EnvRequest))


def _detail(context: Context, env: str, asked: EnvRequest) -> EnvDetail:
    found = registry.create(env, asked.task, merged(context.configs.get(env, {}), asked.config), asked.options)
    types = ("action", "observation", "config", "options")
    return EnvDetail(
        **dict(_summary(type(found))),
        rules=found.rules(),
        tools=found.tools(),
        config=found.config.model_dump(mode="json"),
        schemas={name: getattr(found, f"{name}_type").model_json_schema() for name in types},
    )


def _json_object(name: str, text: str, settings: Settings) -> Json:
    if not isinstance(found := decode(text.encode(errors="replace"), settings), dict):
        raise InvalidInput("invalid_query", f"Invalid query: {name} must be a JSON object.")
    return found


def _summary(env: type[AnyEnvironment]) -> EnvSummary:
    return EnvSummary(
        name=env.name,
        version=env.version,
        description=env.description,
        tasks=dict(env.tasks),
        policies=list(env.policies),
        dataset_policies=list(env.dataset_task.policies) if env.dataset_task else None,
    )
