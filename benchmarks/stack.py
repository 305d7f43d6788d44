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
    with Deployment(dotenv or {}, {"OPSGYM_DRAIN_SECONDS": 0} | settings) as stack:
        yield stack


def megabytes(pid: int, field: str = "VmRSS") -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def peak_megabytes(pid: int) -> float:
    return megabytes(pid, "VmHWM")


def cpu_seconds(pid: int) -> float:
    """With its children's, running or ended, since Postgres and Redis work in those."""
    try:
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(cpu_seconds(int(each)) for each in children)
