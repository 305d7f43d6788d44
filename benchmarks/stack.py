"""The compose file's stack as local processes, for the benchmarks that need a deployment. Linux only."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support.deployment import Deployment


@contextmanager
def deployment(dotenv: dict[str, str] | None = None, **settings: object) -> Iterator[Any]:
    stack = Deployment(dotenv or {}, settings)
    try:
        stack.up()
        yield stack
    finally:
        stack.down()


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
