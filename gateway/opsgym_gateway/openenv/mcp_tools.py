"""The MCP tools: an environment's actions, and the tools that let an MCP host start and end episodes."""

import json
from functools import lru_cache
from importlib.metadata import version
from typing import Any, get_args

from opsgym import registry
from opsgym.environment import AnyEnvironment
from opsgym.errors import InvalidInput, NotFound, OpsgymError
from opsgym.types import Json, Split
from opsgym_gateway.episodes.encoding import EncodedStep
from opsgym_gateway.openenv.mount import EnvMount
from opsgym_gateway.openenv.session import Session


async def list_tools(sitting: Session) -> list[Json]:
    episode = sitting.place.episode
    return list(_tools(await sitting.guest.rules(episode) if episode else sitting.guest.entrance.rules).values())


async def call_tool(sitting: Session, name: Any, arguments: Any, number: Any = None) -> tuple[EncodedStep, Json]:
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


_PROTOCOLS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")  # the newest first


def initialize_result(entrance: EnvMount, params: Json) -> Json:
    wanted = params.get("protocolVersion")
    return {
        "protocolVersion": wanted if wanted in _PROTOCOLS else _PROTOCOLS[0],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": f"opsgym-{entrance.env}", "version": version("opsgym")},
        "instructions": f"{entrance.rules.description} Call start_episode for the rules and your task. "
        "Then act with the other tools until a result says that the episode is over.",
    }


def episode_tools(entrance: EnvMount) -> list[Json]:
    tasks = entrance.rules.tasks
    choices = {
        "task": {
            "type": "string",
            "enum": list(tasks),
            "description": " ".join(f"{name}: {task.description}" for name, task in tasks.items()),
        },
        "seed": {"type": "integer", "minimum": 0, "description": "Which scenario. The next one if omitted."},
        "split": {"type": "string", "enum": list(get_args(Split))},
        "resume": {"type": "string", "description": "The id of an episode to go on with. Give nothing else with it."},
    }
    return [
        {
            "name": "start_episode",
            "description": "Start an episode, and read its rules and task.",
            "inputSchema": {"type": "object", "properties": choices},
        },
        {
            "name": "end_episode",
            "description": "Give up now and get the grade. An episode that is played through ends by itself.",
            "inputSchema": {"type": "object", "properties": {}},
        },
    ]


async def call_for_host(sitting: Session, name: Any, arguments: Any) -> Json:
    """A refusal comes back as a result, since that is what a host shows its model."""
    try:
        lines, value = await _call_for_host(sitting, name, arguments)
    except OpsgymError as error:
        if error.code == "unknown_tool":
            raise
        detail = "There is no episode yet. Call start_episode." if error.code == "no_episode" else error.detail
        return {"content": [{"type": "text", "text": detail}], "isError": True}
    if grade := value.get("grade"):
        verdict = "success" if grade["success"] else "no success"
        lines.append(f"The episode is over ({value['ending']}). Score: {grade['score']}, {verdict}.")
    return {"content": [{"type": "text", "text": "\n".join(lines)}], "structuredContent": value, "isError": False}


def _without(rules: str, fields: Json) -> Json:
    """An observation, less whichever field holds the rules, at any depth."""
    return {
        key: _without(rules, each) if isinstance(each, dict) else each for key, each in fields.items() if each != rules
    }


async def _call_for_host(sitting: Session, name: Any, arguments: Any) -> tuple[list[str], Json]:
    if name == "end_episode":
        return [], dict(await sitting.end())
    if name != "start_episode":
        reply, value = await call_tool(sitting, name, arguments)
        return [value["text"], f"Reward: {reply.reward:+g}."], value
    offered = episode_tools(sitting.guest.entrance)[0]["inputSchema"]["properties"]
    # A model must not set its own rewards.
    if isinstance(arguments, dict) and (others := arguments.keys() - offered.keys()):
        raise InvalidInput.unknown("argument", min(others), offered)
    result = await sitting.reset(arguments or {})
    metadata = result["metadata"]
    # Some hosts show their model only the structured result, so that holds the rules too, but only once.
    rules = (await sitting.guest.rules(sitting.episode)).rules()
    text = f"{rules}\n\n{metadata['text']}"
    observation = _without(rules, {key: each for key, each in result["observation"].items() if each is not metadata})
    value = metadata | {"observation": observation, "reward": result["reward"], "done": result["done"], "text": text}
    return [f"Episode {metadata['id']}.", text], value
