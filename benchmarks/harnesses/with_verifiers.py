"""The benchmark's episodes as a verifiers taskset and harness, which `vf-eval` loads in its own virtual environment.

The harness loops in the same process, which is far cheaper than the subprocess of verifiers' own harnesses.
"""

import json
from functools import cache

import aiohttp
import verifiers.v1 as vf
from verifiers.v1.runtimes import ProgramResult

from benchmarks.harnesses.rules import Chat

__all__ = ["Loop", "Orders"]


class OrderData(vf.TaskData):
    seed: int


class Order(vf.Task[OrderData]):
    pass


class OrdersConfig(vf.TasksetConfig):
    episodes: int = 1


class Orders(vf.Taskset[Order, OrdersConfig]):
    def load(self):
        for seed in range(self.config.episodes):
            yield Order(OrderData(name=str(seed), prompt="Play.", seed=seed), self.config.task)


@cache
def session():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


class Loop(vf.Harness[vf.HarnessConfig]):
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data):
        chat, key = Chat(data.seed), {"Authorization": f"Bearer {secret}"}
        tools = [{"type": "function", "function": each} for each in chat.env.tools()]
        messages = [{"role": "system", "content": chat.env.rules()}, {"role": "user", "content": chat.opening}]
        while not chat.episode.progress.done:
            body = {"model": ctx.model, "messages": messages, "tools": tools}
            async with session().post(f"{endpoint}/chat/completions", json=body, headers=key) as response:
                message = (await response.json())["choices"][0]["message"]
            [call] = message["tool_calls"]
            text = chat.play(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": text}]
        trace.record_reward("score", chat.episode.progress.grade["score"])
        return ProgramResult(exit_code=0, stdout="", stderr="")
