"""An environment's actions as MCP tools."""

import json
from functools import lru_cache
from typing import Any

from opsgym import registry
from opsgym.agents.schemas import with_string_enums, without_optional_nulls
from opsgym.environment import AnyEnvironment
from opsgym.errors import InvalidInput, NotFound
from opsgym.types import Json
from opsgym_gateway.episodes.encoding import EncodedStep
from opsgym_gateway.openenv.session import Session


async def list_tools(session: Session) -> list[Json]:
    episode = session.state.episode
    return list(tools(await session.adapter.env_of(episode) if episode else session.adapter.mount.env).values())


async def call_tool(session: Session, name: Any, arguments: Any, number: Any = None) -> tuple[EncodedStep, Json]:
    """Play a tool call as a step. Returns the step, and its reply with a `text` for the model."""
    env = await session.adapter.env_of(session.episode)
    if not isinstance(name, str) or name not in tools(env):
        raise NotFound.unknown("tool", name, tools(env))
    if not isinstance(arguments, dict | None):
        raise InvalidInput("invalid_action", "A tool's arguments must be a JSON object.")
    arguments = without_optional_nulls(arguments or {}, tools(env)[name]["inputSchema"])
    step = await session.step(env.action_from_call(name, arguments), number)
    reply = step.reply()
    return step, dict(reply) | {"text": env.describe(reply.observation, reply.info)}


def tools(env: AnyEnvironment) -> dict[str, Json]:
    return _tools_of_all_tasks(env.name, env.options.model_dump_json())


@lru_cache(256)
def _tools_of_all_tasks(name: str, options: str) -> dict[str, Json]:
    """Clients read the tool list once and keep it across episodes, so it holds the tools of every task."""
    environment = registry.find(name)
    found: dict[str, Json] = {}
    for task in environment.tasks:
        for tool in environment(task, options=json.loads(options)).tools():
            name, schema = tool["name"], with_string_enums(tool["parameters"])
            schema = _merged_schema(found[name]["inputSchema"], schema) if name in found else schema
            found[name] = {"name": name, "description": tool["description"], "inputSchema": schema}
    return found


def _merged_schema(one: Json, other: Json) -> Json:
    """Merge two tasks' schemas for one tool: the parameters of either, required only if both require them."""
    if one.get("properties", {}).keys() == other.get("properties", {}).keys():
        return other
    properties = one.get("properties", {}) | other.get("properties", {})
    required = [name for name in one.get("required", ()) if name in other.get("required", ())]
    return other | {"properties": properties, "required": required}
