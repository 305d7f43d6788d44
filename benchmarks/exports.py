"""A gateway's memory while it exports one large episode many times at once: python -m benchmarks.exports

It needs Linux, for the peak memory.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks.stack import peak_megabytes
from opsgym.settings import Settings
from opsgym_storage.sql.database import Database
from tests.storage.records import Store, record, step
from tests.support.api import Api
from tests.support.local import LocalServer

MEGABYTES = 30


def seconds_to_export(url: str, agent: str) -> float:
    started = time.perf_counter()
    with Api(url) as api, api.stream("GET", "/v1/export", params={"agent": agent}) as reply:
        assert sum(map(len, reply.raise_for_status().iter_bytes()))
    return time.perf_counter() - started


def measure(server: LocalServer) -> None:
    print(f"Before any export: {peak_megabytes(server.child.pid):.0f} MB")
    for count in (1, 8, 16):
        with ThreadPoolExecutor(count) as pool:
            slowest = max(pool.map(seconds_to_export, [server.url] * count, ["large"] * count))
        print(f"{count} at once of {MEGABYTES} MB: peak {peak_megabytes(server.child.pid):.0f} MB, in {slowest:.1f} s")
    with Api(server.url) as api, ExitStack() as stalled:
        for _ in range(15):
            stalled.enter_context(api.stream("GET", "/v1/export?agent=large")).raise_for_status()
        small, peak = seconds_to_export(server.url, "small"), peak_megabytes(server.child.pid)
        print(f"Beside 15 readers that have stalled: peak {peak:.0f} MB, and a small export takes {small:.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        server = LocalServer(Path(folder)).start().wait_ready()
        try:
            steps = [step(observation={"text": "x" * 10**6})] * MEGABYTES
            store = Store(Database(Settings(data_dir=Path(folder))))
            store.add(record(project="default", agent="large", steps=steps), record(project="default", agent="small"))
            measure(server)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
