"""Plays with OpenEnv's client until standard input closes, and prints a line for each episode. It never resumes one."""

import asyncio
import json
import sys

from openenv.core.generic_client import GenericEnvClient

job = json.loads(sys.stdin.readline())


async def episode(env):
    try:
        first = await env.reset(**job["reset"])
    except Exception as error:  # no episode had begun
        return {"reset_failed": repr(error)}
    rewards = []
    try:
        for action in job["actions"]:
            await asyncio.sleep(0.05)  # the agent thinks
            rewards.append((await env.step(action)).reward)
    except Exception as error:
        return {"error": repr(error)}
    return {"id": first.observation["metadata"]["id"], "rewards": rewards}


async def play(over, *, keeps_its_socket):
    while not over.done():
        async with GenericEnvClient(base_url=job["url"]) as env:
            print(json.dumps(await episode(env)), flush=True)
            while keeps_its_socket and not over.done():
                print(json.dumps(await episode(env)), flush=True)


async def main():
    over = asyncio.ensure_future(asyncio.to_thread(sys.stdin.read))
    await asyncio.gather(*(play(over, keeps_its_socket=number % 2) for number in range(16)))


asyncio.run(main())
