"""Plays the episodes on standard input with OpenEnv's own clients, and prints what they saw."""

import json
import sys

from openenv.core.env_server.mcp_types import CallToolAction
from openenv.core.generic_client import GenericEnvClient
from openenv.core.mcp_client import MCPToolClient


def generic(url, reset, actions, calls):
    with GenericEnvClient(base_url=url).sync() as env:
        first = env.reset(**reset)
        results = [env.step(action) for action in actions]
        state = env.state()
    return {
        "id": first.observation["metadata"]["id"],
        "rewards": [each.reward for each in results],
        "done": results[-1].done,
        "grade": results[-1].observation["metadata"]["grade"],
        "state": [state["episode_id"], state["step_count"]],
    }


def tools(url, reset, actions, calls):
    with MCPToolClient(base_url=url).sync() as env:
        names = [tool.name for tool in env.list_tools()]
        first = env.reset(**reset)
        assert first.observation.metadata["text"] and {name for name, _ in calls} <= set(names)
        rewards = [env.call_tool(name, **arguments)["reward"] for name, arguments in calls[:-1]]
        last = env.step(CallToolAction(tool_name=calls[-1][0], arguments=calls[-1][1]))
        state = env.state()
    return {
        "id": first.observation.metadata["id"],
        "rewards": [*rewards, last.reward],
        "done": last.done,
        "grade": last.observation.metadata["grade"],
        "state": [state.episode_id, state.step_count],
    }


def attempt(client, job):
    try:
        return client(**job)
    except Exception as error:
        return {"error": str(error)}


print(
    json.dumps([{client.__name__: attempt(client, job) for client in (generic, tools)} for job in json.load(sys.stdin)])
)
