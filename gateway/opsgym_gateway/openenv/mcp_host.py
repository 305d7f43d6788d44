"""The tools as an MCP host gets them: with `start_episode` and `end_episode`, and an argument that names an episode."""

from typing import Any, get_args

from opsgym.api.claims import Call, ClaimStep, EndClaim
from opsgym.api.evaluations import ACTIVE
from opsgym.errors import InvalidInput, OpsgymError
from opsgym.types import Json, Split
from opsgym.validation import parse
from opsgym_gateway.claims import ClaimService
from opsgym_gateway.openenv import mcp_tools
from opsgym_gateway.openenv.mount import EnvMount
from opsgym_gateway.openenv.session import Session
from opsgym_storage.redis.sessions import SessionState
from opsgym_storage.sql.claims import ClaimId

_CLAIM_SECONDS = 600  # a host cannot renew a claim while its model thinks
_EPISODE_ID = {"type": "string", "description": "The id that start_episode gave."}
_END = {
    "name": "end_episode",
    "description": "Give up now and get the grade. An episode that is played to its end needs no such call.",
    "inputSchema": {"type": "object", "properties": {}},
}


async def list_tools(session: Session) -> list[Json]:
    mount = session.adapter.mount
    start = {
        "name": "start_episode",
        "description": "Start an episode, and read its id, rules and task.",
        "inputSchema": {"type": "object", "properties": _start_arguments(mount)},
    }
    added = {_id_argument(mount): _EPISODE_ID}
    return [start, *(_with_arguments(tool, added) for tool in (_END, *await mcp_tools.list_tools(session)))]


def _start_arguments(mount: EnvMount) -> Json:
    tasks = mount.env.tasks
    return {
        "task": {
            "type": "string",
            "enum": list(tasks),
            "description": " ".join(f"{name}: {task.description}" for name, task in tasks.items()),
        },
        "seed": {"type": "integer", "minimum": 0, "description": "Which scenario. The next one if omitted."},
        "split": {"type": "string", "enum": list(get_args(Split))},
        "resume": {"type": "string", "description": "The id of an episode to continue. Give nothing else with it."},
        "evaluation": {
            "type": "string",
            "description": "The id of an evaluation, to play its next trial. Give nothing else with it.",
        },
    }


def _id_argument(mount: EnvMount) -> str:
    """The argument is `episode`, unless one of the environment's tools has its own of that name."""
    taken = any("episode" in tool["inputSchema"].get("properties", {}) for tool in mcp_tools.tools(mount.env).values())
    return "opsgym_episode" if taken else "episode"


def _with_arguments(tool: Json, added: Json) -> Json:
    schema = tool["inputSchema"]
    return tool | {"inputSchema": schema | {"properties": schema.get("properties", {}) | added}}


async def call_tool(session: Session, name: Any, arguments: Any) -> Json:
    """An error is returned as a result, because an MCP host shows its model only results."""
    try:
        if name == "start_episode" and isinstance(arguments, dict) and arguments.get("evaluation"):
            lines, value = await _claim(session, arguments)
        elif name == "start_episode":
            lines, value = await _start(session, arguments)
        else:
            lines, value = await _play(session, name, arguments)
    except OpsgymError as error:
        if error.code == "unknown_tool":
            raise
        detail = error.detail
        if error.code == "no_episode":
            detail = f"Which episode? Call start_episode, and give its id as `{_id_argument(session.adapter.mount)}`."
        return {"content": [{"type": "text", "text": detail}], "isError": True}
    if grade := value.get("grade"):
        verdict = "success" if grade["success"] else "no success"
        lines.append(f"The episode is over ({value['ending']}). Score: {grade['score']}, {verdict}.")
    return {"content": [{"type": "text", "text": "\n".join(lines)}], "structuredContent": value, "isError": False}


async def _play(session: Session, name: Any, arguments: Any) -> tuple[list[str], Json]:
    key = _id_argument(session.adapter.mount)
    episode = arguments.pop(key, None) if isinstance(arguments, dict) else None
    if episode is None:
        await session.attach()
    elif isinstance(episode, str) and ClaimId.parse(episode):
        return await _play_claim(session, episode, name, arguments)
    elif isinstance(episode, str) and episode:
        session = Session(session.adapter, SessionState(episode=episode))  # the adapter checks who may see it
    else:
        raise InvalidInput("invalid_request", f"`{key}` must be the id that start_episode gave.")
    if name == "end_episode":
        return [], dict(await session.end())
    reply, value = await mcp_tools.call_tool(session, name, arguments)
    return [value["text"], f"Reward: {reply.reward:+g}."], value


async def _start(session: Session, arguments: Any) -> tuple[list[str], Json]:
    mount = session.adapter.mount
    offered = _start_arguments(mount)
    # Other fields are rejected, because `config` would let a model set its own rewards.
    if isinstance(arguments, dict) and (others := arguments.keys() - offered.keys()):
        raise InvalidInput.unknown("argument", min(others), offered)
    if isinstance(arguments, dict):
        arguments.pop("evaluation", None)  # a model may send it empty
    result = await session.reset(arguments or {}, detached=True)
    metadata = result["metadata"]
    # Some hosts show their model only the structured result, so it includes the rules, exactly once.
    rules = (await session.adapter.env_of(session.episode)).rules()
    text = f"{rules}\n\n{metadata['text']}"
    observation = _without_rules(
        rules, {key: each for key, each in result["observation"].items() if each is not metadata}
    )
    value = metadata | {"observation": observation, "reward": result["reward"], "done": result["done"], "text": text}
    return [f"Episode {metadata['id']}. Give this id as `{_id_argument(mount)}` in each call.", text], value


async def _claim(session: Session, arguments: Json) -> tuple[list[str], Json]:
    adapter, evaluation = session.adapter, arguments.pop("evaluation")
    if not isinstance(evaluation, str) or any(each is not None for each in arguments.values()):
        raise InvalidInput("invalid_request", "Give `evaluation` an evaluation's id, and give nothing else with it.")
    claims = await ClaimService(adapter.context, adapter.caller, _CLAIM_SECONDS).claim(evaluation, 1)
    if not claims.items:
        advice = "Its other trials are claimed or being stored. Ask again." if claims.status in ACTIVE else "Stop here."
        return [f"No trial is free. The evaluation is {claims.status}. {advice}"], {"id": None, "status": claims.status}
    [claim] = claims.items
    text = f"{claim.rules}\n\n{claim.prompt}"
    value = {"id": claim.id, "status": claims.status, "task": claim.task, "step": len(claim.steps), "text": text}
    return [f"Episode {claim.id}. Give this id as `{_id_argument(adapter.mount)}` in each call.", text], value


async def _play_claim(session: Session, claim: str, name: Any, arguments: Json) -> tuple[list[str], Json]:
    adapter = session.adapter
    claims = ClaimService(adapter.context, adapter.caller, _CLAIM_SECONDS)
    if name == "end_episode":
        return [], dict(await claims.end(claim, EndClaim()))
    reply = await claims.step(claim, ClaimStep(call=parse(Call, {"name": name, "arguments": arguments}, "action")))
    return [reply.text, f"Reward: {reply.reward:+g}."], dict(reply)


def _without_rules(rules: str, fields: Json) -> Json:
    """Remove any field that holds the rules text, at any depth."""
    return {
        key: _without_rules(rules, each) if isinstance(each, dict) else each
        for key, each in fields.items()
        if each != rules
    }
