"""The servers under test, and their processes."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.stack import cpu_seconds
from opsgym import registry
from opsgym_storage.redis.shards import Shard
from tests.support.processes import Process, answers, free_port, wait_for
from tests.support.programs import ROOT


@dataclass(frozen=True)
class Server:
    port: int
    processes: dict[str, list[int]]  # the first is the one that clients reach
    prefix: str = ""
    key: str = ""

    @classmethod
    def of(cls, stack: Any, redis: dict[str, list[int]] | None = None) -> "Server":
        """`redis` has the processes of a cluster."""
        pids = {name: [stack[name].child.pid] for name in ("gateway", "worker", "postgres")}
        pids |= redis or {"redis": [stack["redis"].child.pid]}
        pids["services"] = [stack[name].child.pid for name in registry.service_names()]
        return cls(int(stack.bare_url.rpartition(":")[2]), pids, "/envs/logistics", stack.key)

    @property
    def front(self) -> int:
        return next(iter(self.processes.values()))[0]

    def cpu(self) -> dict[str, float]:
        return {name: sum(map(cpu_seconds, pids)) for name, pids in self.processes.items()}


@contextmanager
def rival(form: str) -> Iterator[Server]:
    port = free_port()
    command = [ROOT / ".venv/peers/openenv/bin/python", Path(__file__).with_name("rivals.py"), form, str(port)]
    with tempfile.TemporaryDirectory() as folder:
        process = Process(
            command,
            Path(folder) / "log",
            env={"PYTHONPATH": ":".join(str(ROOT / each) for each in ("core", "services", "cli"))},
            ready=lambda: answers(f"http://127.0.0.1:{port}/health"),
        )
        try:
            process.start().wait_ready()
            yield Server(port, {"server": [process.child.pid]})
        finally:
            process.kill()


def backlog(redis: Any) -> int:
    return int(redis.xlen(Shard().outbox))


def live(redis: Any) -> int:
    return int(redis.zcard(Shard().live))


def wait_until_idle(stack: Any) -> None:
    """Wait until the stack has no work left that would slow the next run."""
    redis = stack.redis()
    wait_for(lambda: not backlog(redis), "the archiver", timeout=600)
    wait_for(lambda: not redis.info("persistence")["aof_rewrite_in_progress"], "Redis's rewrite", timeout=600)
