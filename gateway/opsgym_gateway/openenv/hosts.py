"""What an MCP host needs beyond an environment's tools: a way to start and end episodes, and results in words."""

from importlib.metadata import version
from typing import Any, get_args

from opsgym.errors import InvalidInput, OpsgymError
from opsgym.types import Json, Split
from opsgym_gateway.openenv import tools
from opsgym_gateway.openenv.entrance import Entrance
from opsgym_gateway.openenv.sitting import Sitting

_PROTOCOLS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")  # the newest first


def greeting(entrance: Entrance, params: Json) -> Json:
    wanted = params.get("protocolVersion")
    return {
        "protocolVersion": wanted if wanted in _PROTOCOLS else _PROTOCOLS[0],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": f"opsgym-{entrance.env}", "version": version("opsgym")},
        "instructions": f"{entrance.rules.description} Call start_episode for the rules and your task. "
        "Then act with the other tools until a result says that the episode is over.",
    }


def episode_tools(entrance: Entrance) -> list[Json]:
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


async def call(sitting: Sitting, name: Any, arguments: Any) -> Json:
    """A refusal comes back as a result, since that is what a host shows its model."""
    try:
        lines, value = await _call(sitting, name, arguments)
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


async def _call(sitting: Sitting, name: Any, arguments: Any) -> tuple[list[str], Json]:
    if name == "end_episode":
        return [], dict(await sitting.end())
    if name != "start_episode":
        reply, value = await tools.call_tool(sitting, name, arguments)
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
