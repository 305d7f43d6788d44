"""What the other tests take on trust."""

import signal
import subprocess
import sys

import pytest

from tests.support.forking import Fork
from tests.support.processes import free_port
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
