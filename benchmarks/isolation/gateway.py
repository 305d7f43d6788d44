"""One project's latency while another overloads the gateway: python -m benchmarks.isolation.gateway

Its median step, its evaluation, its grade of a `supply` episode and its list of episodes should each take at most
twice as long beside the other project as alone.
"""

import asyncio
import json
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import aiohttp

import opsgym
from benchmarks.isolation import workers
from benchmarks.stack import deployment
from tests.support.api import TRACK, Api, ok
from tests.support.processes import free_port

HEAD_START_SECONDS = 8
SEEDS = count()  # a grade of a scenario that was graded before may be quicker
LARGE = {"max_steps": 200, "min_items": 20, "max_items": 20}


class Hog:
    """The overloading project. It repeats each request at once, and ignores Retry-After."""

    def __init__(self, http: aiohttp.ClientSession, url: str) -> None:
        self._http, self._url, self._seeds = http, url, count()

    async def stall_bodies(self) -> None:
        head = b"POST /envs/logistics/mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"

        async def stall() -> None:
            reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(self._url).port)
            writer.write(head)
            with suppress(ConnectionError):
                await reader.read()
            writer.close()

        await self._repeat(2050, stall)

    async def fill_redis(self) -> None:
        async def start_and_fork() -> None:
            if episode := await self._start("spatial", "multi_constraint_query", LARGE):
                await self._post(f"/{episode}/forks", {"count": 4})

        await self._repeat(8, start_and_fork)

    async def end_supply_episodes(self) -> None:
        async def start_and_end() -> None:
            await self._post(f"/{await self._start('supply', 'v2_train_hard')}/end")

        await self._repeat(20, start_and_end)

    async def fork_a_long_episode(self) -> None:
        parent = await self._start("spatial", "movement_prediction", {"max_steps": 200})
        for _ in range(199):
            await self._post(f"/{parent}/steps", {"action": {"choice": "none"}})

        async def fork_and_end() -> None:
            for each in (await self._post(f"/{parent}/forks")).get("items", ()):
                await self._post(f"/{each['id']}/end")

        await self._repeat(60, fork_and_end)

    async def _repeat(self, at_once: int, request: Callable[[], Awaitable[None]]) -> None:
        async def repeat() -> None:
            while True:
                await request()

        await asyncio.gather(*(repeat() for _ in range(at_once)))

    async def _start(self, env: str, task: str, config: dict[str, int] | None = None) -> str | None:
        return (
            await self._post("", {"env": env, "task": task, "seed": next(self._seeds), "config": config or {}})
        ).get("id")

    async def _post(self, path: str, body: object = None) -> Any:
        async with self._http.post(f"{self._url}/v1/episodes{path}", json=body or {}) as response:
            if not response.ok and response.status != 429:
                raise SystemExit(f"The hog got {await response.text()}")
            return await response.json(content_type=None)


HOGS = {
    "2,050 stalled bodies, with no key": Hog.stall_bodies,
    "Starts and forks of 450 KB episodes, on a 64 MB Redis": Hog.fill_redis,
    "20 hard supply episodes ended at once": Hog.end_supply_episodes,
    "60 forks at once of a 199-step episode": Hog.fork_a_long_episode,
}


def run_hog(name: str, url: str, key: str) -> None:
    async def main() -> None:
        connector, no_timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
        headers = {"Authorization": f"Bearer {key}"}
        async with aiohttp.ClientSession(headers=headers, connector=connector, timeout=no_timeout) as http:
            await HOGS[name](Hog(http, url))

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 1 << 14), hard))
    asyncio.run(main())


def median_ms(times: int, prepare: Callable[[], Any], request: Callable[[Any], Any]) -> float:
    taken = []
    for _ in range(times):
        prepared = prepare()
        time.sleep(0.01)  # so that the request arrives at no particular moment of the other's work
        began = time.perf_counter()
        ok(request(prepared))
        taken.append(time.perf_counter() - began)
    return 1000 * statistics.median(taken)


def figures(stack: Any) -> dict[str, float]:
    with Api(stack.url) as api, opsgym.Client(stack.url) as client:
        return {
            "step, ms": median_ms(200, api.start, lambda episode: api.step(episode, TRACK)),
            "evaluation, s": workers.duration(client, "own"),
            "supply grade, ms": median_ms(
                5,
                lambda: api.start("v2_train_easy", env="supply", seed=next(SEEDS)),
                lambda id: api.post(f"/v1/episodes/{id}/end"),
            ),
            "list, ms": median_ms(30, lambda: None, lambda _: api.get("/v1/episodes?limit=20")),
        }


def beside(name: str, models: str) -> tuple[dict[str, float], dict[str, float]]:
    memory = "64mb" if HOGS[name] is Hog.fill_redis else "2gb"
    with deployment({"OPSGYM_MODELS": models, "REDIS_MAXMEMORY": memory}) as stack:
        key = stack.new_key("--project", "hog")["key"]
        figures(stack)  # to warm up
        alone = figures(stack)
        hog = multiprocessing.Process(target=run_hog, args=(name, stack.bare_url, key), daemon=True)
        hog.start()
        try:
            time.sleep(HEAD_START_SECONDS)
            beside_hog = figures(stack)
            if not hog.is_alive():
                raise SystemExit("The hog stopped early.")
            return alone, beside_hog
        finally:
            hog.kill()
            stack["gateway"].kill()  # a clean stop would first serve what the hog has queued


def main(names: list[str]) -> None:
    port = free_port()
    server = multiprocessing.Process(target=workers.serve_model, args=(port,), daemon=True)
    server.start()
    models = json.dumps({"own": {"base_url": f"http://127.0.0.1:{port}", "model": "scripted"}})
    for name in names:
        print(name, flush=True)
        alone, beside_hog = beside(name, models)
        for figure, value in alone.items():
            other = beside_hog[figure]
            print(f"  {figure}: {value:.1f} alone, {other:.1f} beside it ({other / value:.2f} times)", flush=True)


if __name__ == "__main__":
    main([name for name in HOGS if all(word in name for word in sys.argv[1:])])
