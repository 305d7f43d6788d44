"""The time and memory that adding 100,000 rows takes, in each format: python -m benchmarks.datasets [FORMAT...]

It needs Linux. The memory is the sum of the peaks of the command, which holds the gateway, and of the file's reader.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from random import Random

from benchmarks.stack import peak_megabytes
from tests.support.processes import OPSGYM
from tests.support.tables import WRITERS

ROWS = 100_000
WORDS = ("my card", "order", "refund", "has not arrived", "was charged", "twice", "café", "please", "help", "🙂")


def measure(path: Path) -> str:
    command = [OPSGYM, "datasets", "add", path, "--name", "large", "--text", "text", "--label", "team", "--json"]
    peaks, started = {}, time.perf_counter()
    variables = os.environ | {"OPSGYM_DATA_DIR": str(path.parent / path.suffix)}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as child:
        while child.poll() is None:
            with suppress(OSError, IndexError):  # a process has just exited
                lists = Path(f"/proc/{child.pid}/task").glob("*/children")
                for pid in (child.pid, *(int(each) for file in lists for each in file.read_text().split())):
                    peaks[pid] = peak_megabytes(pid)
            time.sleep(0.05)
        assert child.stdout and f'"rows":{ROWS},' in child.stdout.read()
    return f"{time.perf_counter() - started:.1f} s, {sum(peaks.values()):.0f} MB"


def main() -> None:
    rng = Random(0)
    rows = [(" ".join(rng.choices(WORDS, k=rng.randint(8, 72))), f"team {rng.randrange(77)}") for _ in range(ROWS)]
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or WRITERS:
            (path := Path(folder, f"rows.{name}")).write_bytes(WRITERS[name]([("text", "team"), *rows]))
            before, result = os.times(), measure(path)
            cpu = sum(os.times()[2:4]) - sum(before[2:4])
            print(f"{name}, a file of {path.stat().st_size / 1e6:.0f} MB: {result}, {cpu:.1f} s of CPU")


if __name__ == "__main__":
    main()
