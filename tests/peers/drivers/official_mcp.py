"""Plays the episodes on standard input with the official MCP client, and prints what it saw."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def play(url, key, mode, reconnect, reset, calls):
    @asynccontextmanager
    async def connect():
        async with Client(streamable_http_client(url, http_client=http), mode=mode) as client:
            yield client

    async def call(name, arguments):
        if not reconnect:
            return await client.call_tool(name, arguments)
        http.cookies.clear()
        async with connect() as fresh:
            return await fresh.call_tool(name, arguments)

    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=60)
    async with http, connect() as client:
        version, names = client.protocol_version, [tool.name for tool in (await client.list_tools()).tools]
        assert {"start_episode", *(name for name, _ in calls)} <= set(names)
        opening = await call("start_episode", reset)
        named = {"episode": opening.structured_content["id"]} if reconnect else {}
        *results, late = [await call(name, arguments | named) for name, arguments in [*calls, calls[-1]]]
    return {
        "version": version,
        "opening": opening.content[0].text,
        "rewards": [each.structured_content["reward"] for each in results],
        "grade": results[-1].structured_content["grade"],
        "closing": results[-1].content[0].text,
        "late_call_failed": late.is_error,
    }


print(json.dumps([asyncio.run(play(**job)) for job in json.load(sys.stdin)]))
