"""The helpers that the other tests rely on."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.forking import Fork
from tests.support.processes import free_port, wait_for
from tests.support.programs import ROOT


def test_a_forked_server_stops_and_dies_as_a_process_does(serve):
    server = serve()
    assert server.stop() == 0
    child = server.ensure_running().child
    assert isinstance(child, Fork)
    with pytest.raises(subprocess.TimeoutExpired):
        child.wait(0)
    assert server.stop(signal.SIGKILL) == child.poll() == -signal.SIGKILL


def test_another_run_does_not_take_a_port_whose_server_is_down():
    port = free_port()
    code = f"from tests.support import processes as p; p._ports = iter(range({port}, 32_000)); print(p.free_port())"
    assert int(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT)) > port


# Starts a server that has a paused child in a session of its own, as a paused Postgres has, and prints their ids.
RUN = """
import signal, sys
from pathlib import Path
from tests.support import watchdog
from tests.support.processes import Process

code = "import os, subprocess as s; p = s.Popen(['sleep', '600'], start_new_session=True); "
code += "os.kill(p.pid, %d); print(p.pid, flush=True); p.wait()" % signal.SIGSTOP
log = Path(watchdog.current().folder, "log")
server = Process([sys.executable, "-c", code], log, ready=log.read_text).start().wait_ready()
print(log.parent, watchdog.current().group, server.child.pid, log.read_text(), flush=True)
sys.stdin.read()
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_killed_run_leaves_no_process_and_no_folder():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", RUN], cwd=ROOT, text=True, **pipes) as run:
        folder, *pids = run.stdout.readline().split()
        assert list(map(is_running, pids)) == [True] * 3
        run.kill()
    wait_for(lambda: not any(map(is_running, pids)), "the processes to end")
    assert not Path(folder).exists()
