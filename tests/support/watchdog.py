"""Kills every process that a test run started, and deletes its servers' files, however the run ends.

The run's processes join a process group whose leader is this program. It acts when its stdin closes, and the kernel
closes that even if the run is killed. It also kills the members' descendants, because Postgres's leave the group.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Run(NamedTuple):
    group: int
    folder: str


_run = _watchdog = None
_starting = threading.Lock()


def current():
    """This run's process group and temporary folder. The first call starts the watchdog."""
    global _run, _watchdog
    with _starting:
        if _run is None:
            # Not under pytest's own folder, which the user that Postgres runs as cannot enter.
            Path(folder := tempfile.mkdtemp(prefix="opsgym-")).chmod(0o755)
            command, pipes = [sys.executable, "-I", __file__, folder], subprocess.PIPE
            _watchdog = subprocess.Popen(command, stdin=pipes, stdout=pipes, process_group=0)
            _watchdog.stdout.readline()
            _run = Run(_watchdog.pid, folder)
    return _run


def join(run):
    """Moves this process, and so all that it starts, into another process's run."""
    global _run
    _run = Run(*run)
    os.setpgid(0, _run.group)


def end():
    """Has the watchdog act now, if this process started it, and waits until it has."""
    global _run, _watchdog
    if _watchdog:
        _watchdog.communicate()
        _run = _watchdog = None


def exit_with_parent():
    """Ends this process when its parent has died, since a parent that is killed passes no signal on."""

    def watch(parent):
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, args=[os.getppid()], daemon=True).start()


def _remaining():
    """The live members of this process's group, and their descendants."""
    rows = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, parent, group, *_ = (process / "stat").read_bytes().rpartition(b")")[2].split()
            if state != b"Z":
                rows.append((int(process.name), int(parent), int(group)))
    found = {pid for pid, _, group in rows if group == os.getpid()} - {os.getpid()}
    while children := {pid for pid, parent, _ in rows if parent in found} - found:
        found |= children
    return found


def _main(folder):
    # The kernel sends SIGHUP to a group that loses its parent while a member is stopped.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    print("ready", flush=True)
    sys.stdin.read()
    while pids := _remaining():
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)  # macOS has no /proc, so there this does the killing


if __name__ == "__main__":
    _main(sys.argv[1])
