"""Plays the episodes on standard input with the official MCP client, and prints what it saw."""

import asyncio
import json
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def play(url, key, reset, calls):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=60)
    async with http, Client(streamable_http_client(url, http_client=http)) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert {"start_episode", *(name for name, _ in calls)} <= set(names)
        opening = await client.call_tool("start_episode", reset)
        results = [await client.call_tool(name, arguments) for name, arguments in calls]
        late = await client.call_tool(*calls[-1])
    return {
        "opening": opening.content[0].text,
        "rewards": [each.structured_content["reward"] for each in results],
        "grade": results[-1].structured_content["grade"],
        "closing": results[-1].content[0].text,
        "late_call_failed": late.is_error,
    }


print(json.dumps([asyncio.run(play(**job)) for job in json.load(sys.stdin)]))
