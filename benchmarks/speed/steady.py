"""Memory under steady load, two minutes a round: both protocols, and an evaluation that keeps the worker playing."""

import asyncio
import statistics

import opsgym
from benchmarks.speed.load import drive, paced
from benchmarks.speed.servers import Server
from benchmarks.speed.sessions import rest, socket
from benchmarks.stack import deployment, megabytes

_WARM_UP_SECONDS = 30


async def steady(rounds: int, seconds: float) -> None:
    minutes = 2 * rounds
    with deployment(OPSGYM_WORKER_CONCURRENCY=1) as stack, opsgym.Client(stack.url) as client:
        server, redis, samples = Server.of(stack), stack.redis(), []
        evaluation = client.evaluate("logistics", agent="baseline", episodes=200_000)

        def watch() -> None:
            sizes = [megabytes(stack[name].child.pid) for name in ("gateway", "worker", "redis")]
            samples.append([*sizes, redis.info("memory")["used_memory"] / 2**20])

        load = (128, 60 * minutes)
        runs = await asyncio.gather(
            drive(server, socket, paced(0.5, 128), *load, warm_up=_WARM_UP_SECONDS, watch=watch),
            drive(server, rest, paced(0.5, 128), *load, warm_up=_WARM_UP_SECONDS),
        )
        trials = stack.sql("SELECT count(*) FROM episodes WHERE evaluation = %s", evaluation.id)[0][0]
    print(f"{sum(len(run.times) for run in runs):,} steps and {trials:,} trials. Each minute's median, in MB:")
    each = len(samples) // minutes
    for name, sizes in zip(("gateway", "worker", "Redis", "Redis's data"), zip(*samples, strict=True), strict=True):
        medians = (statistics.median(sizes[minute * each : (minute + 1) * each]) for minute in range(minutes))
        print(f"    {name:14}", *(f"{size:6.1f}" for size in medians))
