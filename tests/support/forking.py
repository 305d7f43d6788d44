"""Starts the `opsgym` command without its second or two of imports, as a fork of a process that has done them.

It is still a process of its own, with its variables, folder, streams, signals and exit status.
"""

import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from tests.support import watchdog

_READ_AT_START = re.compile(r"PYTHON(?!PATH).*|LANG|LC_.*|LD_.*|TZ|TMPDIR")


def _read_at_start(variables):
    return {name: value for name, value in variables.items() if _READ_AT_START.fullmatch(name)}


class ForkServer:
    def __init__(self, variables):
        self._variables, self._lock = variables, threading.Lock()
        self._server = None

    def takes(self, command, variables):
        """A subcommand's first use in a test run starts the real executable, which would show a broken import."""
        if _read_at_start(variables) != _read_at_start(self._variables):
            return False
        subcommand = str(command[1:2]).encode().hex()[:64]
        try:
            Path(watchdog.current().folder, f"started-{subcommand}").touch(exist_ok=False)
        except FileExistsError:
            return True
        return False

    def start(self, command, variables, folder, streams):
        ours, theirs = socket.socketpair()
        with self._lock, theirs:
            self._server = self._server or self._launch()
            socket.send_fds(self._requests, [b"."], [each.fileno() for each in (theirs, *streams)])
        ours.sendall(json.dumps([command, variables, folder], default=os.fspath).encode() + b"\n")
        return Fork(command, ours)

    def close(self):
        if self._server:
            self._requests.close()
            self._server.wait(30)

    def _launch(self):
        self._requests, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", Path(__file__).with_name("forkserver.py"), str(theirs.fileno())]
            popen = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "pass_fds": [theirs.fileno()]}
            return subprocess.Popen(command, env=self._variables, process_group=watchdog.current().group, **popen)


class Fork:
    """A forked process, with the methods of `subprocess.Popen` that the tests use."""

    def __init__(self, command, reports):
        self.args, self._reports, self._lock = command, reports, threading.Lock()
        self.pid, self.returncode = self._number(), None

    def poll(self):
        with self._lock:
            if self.returncode is None and self._has_ended(0):
                self.returncode = self._number()
        return self.returncode

    def wait(self, timeout=None):
        if self.returncode is None:
            self._has_ended(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __del__(self):
        self._reports.close()

    def _has_ended(self, timeout):
        watch = select.poll()
        watch.register(self._reports, select.POLLIN)
        return watch.poll(timeout and timeout * 1000)

    def _number(self):
        data = self._reports.recv(4, socket.MSG_WAITALL)
        assert data, f"the fork server lost {self.args}"
        return int.from_bytes(data, signed=True)
