"""An environment's actions as MCP tools."""

import json
from functools import lru_cache
from typing import Any

from opsgym import registry
from opsgym.environment import AnyEnvironment
from opsgym.errors import InvalidInput, NotFound
from opsgym.types import Json
from opsgym_gateway.openenv.sitting import Sitting
from opsgym_gateway.played import Played


async def list_tools(sitting: Sitting) -> list[Json]:
    episode = sitting.place.episode
    return list(_tools(await sitting.guest.rules(episode) if episode else sitting.guest.entrance.rules).values())


async def call_tool(sitting: Sitting, name: Any, arguments: Any, number: Any = None) -> tuple[Played, Json]:
    """The step, and the value that the call gives: its reply, with its `text` for a model."""
    env = await sitting.guest.rules(sitting.episode)
    if not isinstance(name, str) or name not in _tools(env):
        raise NotFound.unknown("tool", name, _tools(env))
    if not isinstance(arguments, dict | None):
        raise InvalidInput("invalid_action", "A tool's arguments must be a JSON object.")
    played = await sitting.step(env.action_from_call(name, arguments or {}), number)
    reply = played.reply()
    return played, dict(reply) | {"text": env.describe(reply.observation, reply.info)}


def _tools(env: AnyEnvironment) -> dict[str, Json]:
    return _of_every_task(env.name, env.options.model_dump_json())


@lru_cache(256)
def _of_every_task(name: str, options: str) -> dict[str, Json]:
    """Clients read the list once and keep it across episodes, so it cannot be one task's."""
    environment = registry.find(name)
    tools: dict[str, Json] = {}
    for task in environment.tasks:
        for tool in environment(task, options=json.loads(options)).tools():
            name, schema = tool["name"], tool["parameters"]
            schema = _either(tools[name]["inputSchema"], schema) if name in tools else schema
            tools[name] = {"name": name, "description": tool["description"], "inputSchema": schema}
    return tools


def _either(one: Json, other: Json) -> Json:
    """The parameters of a tool that two tasks offer. It has those of both, and requires those that both require."""
    if one.get("properties", {}).keys() == other.get("properties", {}).keys():
        return other
    properties = one.get("properties", {}) | other.get("properties", {})
    required = [name for name in one.get("required", ()) if name in other.get("required", ())]
    return other | {"properties": properties, "required": required}
