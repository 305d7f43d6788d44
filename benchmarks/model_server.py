"""A model endpoint that solves order_tracking in four turns, and records how it was used."""

import asyncio
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import httpx
import uvloop
from aiohttp import web
from pydantic_core import from_json

from tests.support.model import as_call, competent, completion
from tests.support.processes import PLAIN, answers, free_port, wait_for

TURNS, LATENCY = 4, 2


class Use(NamedTuple):
    answered: int
    refused: int
    most_in_flight: int
    rate: float  # answers a second, from the first request to the last answer
    steady_rate: float  # the same over the middle half of the answers


class _Endpoint:
    def __init__(self, capacity: int, refuses: bool) -> None:
        self._slots, self._refuses = asyncio.Semaphore(capacity), refuses
        self._answered_at: list[float] = []
        self._began = 0.0
        self._in_flight = self._most_in_flight = self._refused = 0

    async def complete(self, request: web.Request) -> web.Response:
        body = from_json(await request.read())
        self._began = self._began or time.monotonic()
        if self._refuses and self._slots.locked():
            self._refused += 1
            return web.json_response({"error": "Too many requests"}, status=429, headers={"Retry-After": "1"})
        self._in_flight += 1
        self._most_in_flight = max(self._most_in_flight, self._in_flight)
        async with self._slots:
            await asyncio.sleep(LATENCY)
        self._in_flight -= 1
        self._answered_at.append(time.monotonic())
        turn = len(body["messages"]) // 2
        wrong = {"tool": "get_tracking", "parameters": {"order_id": f"ORD-{turn}"}}
        reply = (competent(body) if turn > TURNS - 2 else completion(calls=[as_call(wrong)]))[1]
        reply["choices"][0]["index"] = 0
        return web.json_response(reply | {"id": "1", "object": "chat.completion", "created": 0, "model": "scripted"})

    async def use(self, request: web.Request) -> web.Response:
        times, quarter = self._answered_at, len(self._answered_at) // 4
        if not quarter:
            return web.json_response(Use(len(times), self._refused, self._most_in_flight, 0, 0))
        rates = len(times) / (times[-1] - self._began), 2 * quarter / (times[3 * quarter] - times[quarter])
        return web.json_response(Use(len(times), self._refused, self._most_in_flight, *rates))


def _serve(port: int, capacity: int, refuses: bool) -> None:
    app, endpoint = web.Application(), _Endpoint(capacity, refuses)
    app.add_routes([web.post("/chat/completions", endpoint.complete), web.get("/use", endpoint.use)])
    loop = uvloop.new_event_loop()
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None, backlog=4096, loop=loop)


@contextmanager
def serving(capacity: int = 10**6, *, refuses: bool = False) -> Iterator[str]:
    """Gives its URL. Past `capacity` requests at once, it queues them, or `refuses` them with a 429."""
    port = free_port()
    server = multiprocessing.Process(target=_serve, args=(port, capacity, refuses), daemon=True)
    server.start()
    try:
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/use"), "the model's endpoint")
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()


def use_of(url: str) -> Use:
    return Use(*httpx.get(f"{url}/use", **PLAIN).json())
