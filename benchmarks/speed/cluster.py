"""What a step costs on a Redis Cluster of three primaries with two replicas each, beside one Redis with none."""

import statistics
from collections import defaultdict
from contextlib import ExitStack
from typing import Any

from benchmarks.speed.crowds import four_steps_in
from benchmarks.speed.load import BATCH, drive, in_lockstep, spread, unpaced
from benchmarks.speed.servers import Server, wait_until_idle
from benchmarks.speed.sessions import rest, socket
from benchmarks.stack import deployment
from tests.support.processes import wait_for
from tests.support.redis_servers import ClusterDeployment

_LOADS = {"batches": (rest, in_lockstep, 1), "sockets": (socket, unpaced, BATCH), "one socket": (socket, unpaced, 1)}
_LIVE_EPISODES = 3000


async def cluster(rounds: int, seconds: float) -> None:
    with ExitStack() as running:
        single = running.enter_context(deployment())
        settings = {"OPSGYM_DRAIN_SECONDS": 0}
        sharded = running.enter_context(ClusterDeployment({}, settings, replicas=2, node_timeout=15))
        primaries = sharded.cluster.primaries()
        replicas = [node for node in sharded.cluster.nodes if node not in primaries]
        pids = {"primaries": [each.child.pid for each in primaries], "replicas": [each.child.pid for each in replicas]}
        servers = {"One Redis": Server.of(single), "Cluster": Server.of(sharded, pids)}
        runs = defaultdict(list)
        for load, (connect, play, sessions) in _LOADS.items():
            for _ in range(rounds):
                for name, server in servers.items():
                    runs[f"{name}, {load}"].append(await drive(server, connect, play, sessions, seconds))
                    _wait_until_archived(single, primaries)
        empty = _used_bytes(primaries)
        await four_steps_in(servers["Cluster"], _LIVE_EPISODES)
        size = (_used_bytes(primaries) - empty) / _LIVE_EPISODES / 1024
    for name, own in runs.items():
        cpu = {process: statistics.median(run.cpu[process] for run in own) for process in own[0].cpu}
        median = spread([run.milliseconds(50) for run in own], 2)
        print(f"{name}: {spread([run.rate for run in own])} steps/s, median reply {median} ms")
        print("    µs of CPU a step:", ", ".join(f"{process} {cost:.0f}" for process, cost in cpu.items()))
    print(f"With {_LIVE_EPISODES:,} live, four steps in, an episode takes {size:.1f} KB on its primary.")


def _used_bytes(nodes: list[Any]) -> int:
    return sum(node.client.info("memory")["used_memory"] for node in nodes)


def _wait_until_archived(single: Any, primaries: list[Any]) -> None:
    """So that one run's archiving does not slow the next."""

    def waiting() -> int:
        return sum(node.client.xlen(key) for node in primaries for key in outboxes[node])

    outboxes = {node: list(node.client.scan_iter("*:outbox", count=10_000)) for node in primaries}
    wait_until_idle(single)
    wait_for(lambda: not waiting(), "the archiver", timeout=600)
