"""Logistics' step time while `hard` supply episodes are finished beside it: python -m benchmarks.slow_grading

Eight sockets each play a logistics step about every 40 ms. In every other phase one more socket plays whole `hard`
episodes back to back on the same gateway, each on a new seed, so that no reference result is cached.
"""

import argparse
import asyncio
import itertools
import json
import statistics
import time
from collections.abc import Iterator
from random import Random
from typing import Any

from websockets.asyncio.client import ClientConnection, connect

from benchmarks.stack import deployment
from opsgym import registry
from opsgym.episode import Episode, run_calls

SOCKETS, PAUSE = 8, 0.04
Script = tuple[dict[str, Any], list[Any]]


def script(name: str, task: str, seed: int) -> Script:
    """A reset and the baseline's actions, worked out beforehand and without grading."""
    env = registry.find(name)(task)
    policy: Any = env.policies["baseline"]
    episode, actions, ending = Episode.start(env, "train", seed), [], None
    while not ending:
        actions.append(policy(episode.observe(), Random(0)))
        action, calls = episode.prepare(actions[-1])
        episode, _, ending = episode.advance(action, run_calls(calls))
    return {"task": task, "seed": seed}, actions


async def send(socket: ClientConnection, kind: str, data: Any) -> float:
    frame, started = json.dumps({"type": kind, "data": data}), time.perf_counter()
    await socket.send(frame)
    if not (reply := await socket.recv(decode=True)).startswith('{"type":"observation"'):
        raise SystemExit(reply)
    return time.perf_counter() - started


async def play(url: str, scripts: Iterator[Script], until: float, pace: Random | None) -> list[list[float]]:
    """The time of each step, by episode."""
    episodes = []
    async with connect(url, proxy=None) as socket:
        while time.monotonic() < until:
            reset, actions = next(scripts)
            await send(socket, "reset", reset)
            episodes.append(times := list[float]())
            for action in actions:
                await asyncio.sleep(pace.expovariate(1 / PAUSE) if pace else 0)
                times.append(await send(socket, "step", action))
    return episodes


async def phase(base: str, seconds: float, light: list[Script], heavy: Iterator[Script] | None) -> float:
    until = time.monotonic() + seconds
    beside = heavy and asyncio.create_task(play(f"{base}/supply/ws", heavy, until, None))
    players = (play(f"{base}/logistics/ws", itertools.cycle(light), until, Random(each)) for each in range(SOCKETS))
    times = [1000 * each for episodes in await asyncio.gather(*players) for episode in episodes for each in episode]
    finished, p99 = len(await beside) if beside else 0, statistics.quantiles(times, n=100)[-1]
    print(
        f"  {finished:3} hard: {len(times):,} steps, median {statistics.median(times):.1f} ms, p99 {p99:.1f} ms",
        flush=True,
    )
    return p99


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="for each phase")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    light = [script("logistics", "shipment_rerouting", seed) for seed in range(20)]
    heavy = iter([script("supply", "hard", seed) for seed in range(int(5 * arguments.seconds * arguments.rounds) + 20)])
    with deployment() as stack:
        base = stack.url.replace("http", "ws", 1) + "/envs"
        print("Warming up")
        asyncio.run(phase(base, 3, light, heavy))
        print("Measuring")
        rounds = [
            [asyncio.run(phase(base, arguments.seconds, light, each)) for each in (None, heavy)]
            for _ in range(arguments.rounds)
        ]
    alone, beside = (statistics.median(each) for each in zip(*rounds, strict=True))
    print(f"Median p99: {alone:.1f} ms alone and {beside:.1f} ms beside supply, which is {beside / alone:.2f} times")


if __name__ == "__main__":
    main()
