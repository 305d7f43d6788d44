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


async def list_tools(session: Session) -> list[Json]:
    episode = session.state.episode
    return list(_tools(await session.adapter.env_of(episode) if episode else session.adapter.mount.env).values())


async def call_tool(session: Session, name: Any, arguments: Any, number: Any = None) -> tuple[EncodedStep, Json]:
    """Play a tool call as a step. Returns the step, and its reply with a `text` for the model."""
    env = await session.adapter.env_of(session.episode)
    if not isinstance(name, str) or name not in _tools(env):
        raise NotFound.unknown("tool", name, _tools(env))
    if not isinstance(arguments, dict | None):
        raise InvalidInput("invalid_action", "A tool's arguments must be a JSON object.")
    step = await session.step(env.action_from_call(name, arguments or {}), number)
    reply = step.reply()
    return step, dict(reply) | {"text": env.describe(reply.observation, reply.info)}


def _tools(env: AnyEnvironment) -> dict[str, Json]:
    return _tools_of_all_tasks(env.name, env.options.model_dump_json())


@lru_cache(256)
def _tools_of_all_tasks(name: str, options: str) -> dict[str, Json]:
    """Clients read the tool list once and keep it across episodes, so it holds the tools of every task."""
    environment = registry.find(name)
    tools: dict[str, Json] = {}
    for task in environment.tasks:
        for tool in environment(task, options=json.loads(options)).tools():
            name, schema = tool["name"], tool["parameters"]
            schema = _merged_schema(tools[name]["inputSchema"], schema) if name in tools else schema
            tools[name] = {"name": name, "description": tool["description"], "inputSchema": schema}
    return tools


def _merged_schema(one: Json, other: Json) -> Json:
    """Merge two tasks' schemas for one tool: the parameters of either, required only if both require them."""
    if one.get("properties", {}).keys() == other.get("properties", {}).keys():
        return other
    properties = one.get("properties", {}) | other.get("properties", {})
    required = [name for name in one.get("required", ()) if name in other.get("required", ())]
    return other | {"properties": properties, "required": required}


_PROTOCOLS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")  # the newest first


def initialize_result(mount: EnvMount, params: Json) -> Json:
    wanted = params.get("protocolVersion")
    return {
        "protocolVersion": wanted if wanted in _PROTOCOLS else _PROTOCOLS[0],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": f"opsgym-{mount.name}", "version": version("opsgym")},
        "instructions": f"{mount.env.description} Call start_episode for the rules and your task. "
        "Then act with the other tools until a result says that the episode is over.",
    }


def episode_tools(mount: EnvMount) -> list[Json]:
    tasks = mount.env.tasks
    choices = {
        "task": {
            "type": "string",
            "enum": list(tasks),
            "description": " ".join(f"{name}: {task.description}" for name, task in tasks.items()),
        },
        "seed": {"type": "integer", "minimum": 0, "description": "Which scenario. The next one if omitted."},
        "split": {"type": "string", "enum": list(get_args(Split))},
        "resume": {"type": "string", "description": "The id of an episode to continue. Give nothing else with it."},
    }
    return [
        {
            "name": "start_episode",
            "description": "Start an episode, and read its rules and task.",
            "inputSchema": {"type": "object", "properties": choices},
        },
        {
            "name": "end_episode",
            "description": "Give up now and get the grade. An episode that is step through ends by itself.",
            "inputSchema": {"type": "object", "properties": {}},
        },
    ]


async def call_for_host(session: Session, name: Any, arguments: Any) -> Json:
    """An error is returned as a result, because an MCP host shows its model only results."""
    try:
        lines, value = await _call_for_host(session, name, arguments)
    except OpsgymError as error:
        if error.code == "unknown_tool":
            raise
        detail = "There is no episode yet. Call start_episode." if error.code == "no_episode" else error.detail
        return {"content": [{"type": "text", "text": detail}], "isError": True}
    if grade := value.get("grade"):
        verdict = "success" if grade["success"] else "no success"
        lines.append(f"The episode is over ({value['ending']}). Score: {grade['score']}, {verdict}.")
    return {"content": [{"type": "text", "text": "\n".join(lines)}], "structuredContent": value, "isError": False}


def _without_rules(rules: str, fields: Json) -> Json:
    """Remove any field that holds the rules text, at any depth."""
    return {
        key: _without_rules(rules, each) if isinstance(each, dict) else each
        for key, each in fields.items()
        if each != rules
    }


async def _call_for_host(session: Session, name: Any, arguments: Any) -> tuple[list[str], Json]:
    if name == "end_episode":
        return [], dict(await session.end())
    if name != "start_episode":
        reply, value = await call_tool(session, name, arguments)
        return [value["text"], f"Reward: {reply.reward:+g}."], value
    offered = episode_tools(session.adapter.mount)[0]["inputSchema"]["properties"]
    # Other fields are rejected, because `config` would let a model set its own rewards.
    if isinstance(arguments, dict) and (others := arguments.keys() - offered.keys()):
        raise InvalidInput.unknown("argument", min(others), offered)
    result = await session.reset(arguments or {})
    metadata = result["metadata"]
    # Some hosts show their model only the structured result, so it includes the rules, exactly once.
    rules = (await session.adapter.env_of(session.episode)).rules()
    text = f"{rules}\n\n{metadata['text']}"
    observation = _without_rules(
        rules, {key: each for key, each in result["observation"].items() if each is not metadata}
    )
    value = metadata | {"observation": observation, "reward": result["reward"], "done": result["done"], "text": text}
    return [f"Episode {metadata['id']}.", text], value
