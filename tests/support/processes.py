"""Real processes for tests, and waiting on conditions."""

import itertools
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx

OPSGYM = os.environ.get("COMMAND_UNDER_TEST") or str(Path(sys.executable).with_name("opsgym"))
PLAIN = {"trust_env": False, "verify": False}  # no proxy, and no certificates to load for each client

# Below the range that outgoing connections draw from, so a port stays free while its server is down.
_ports = itertools.count(15_000 + os.getpid() % 30 * 500)


def free_port():
    while True:
        port = next(_ports)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def wait_for(condition, what, timeout=60, pause=0.03):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return value


def answers(url):
    try:
        return httpx.get(url, **PLAIN).status_code == 200
    except httpx.TransportError:
        return False


def environment(variables):
    """The developer's own settings and keys must not reach a test."""
    ours = re.compile(r"(OPSGYM|OPENAI|LH360)_.*|.*_(BASE_URL|SEED)|PORT|MODEL_NAME|HF_TOKEN")
    inherited = {name: value for name, value in os.environ.items() if not ours.fullmatch(name)}
    return inherited | {name: str(value) for name, value in variables.items()}


class Process:
    def __init__(self, command, log, *, env=None, ready=None, stop_with=signal.SIGTERM, **popen):
        self.command, self.log, self.env = command, log, env or {}
        self._ready, self._stop_with, self._popen = ready, stop_with, {"cwd": log.parent} | popen  # away from any .env
        self.child = None

    def start(self):
        with self.log.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.child = subprocess.Popen(self.command, env=environment(self.env), **streams, **self._popen)
        return self

    def wait_ready(self):
        def ready():
            assert self.child.poll() is None, f"{self.command} exited:\n{self.log.read_text()}"
            return self._ready is None or self._ready()

        wait_for(ready, f"{self.command} to start")
        return self

    def ensure_running(self):
        if self.child.poll() is not None:
            self.start()
        return self.wait_ready()

    def stop(self, with_signal=None):
        self.child.send_signal(with_signal or self._stop_with)
        try:
            return self.child.wait(30)
        finally:
            self.child.kill()

    def kill(self):
        self.stop(signal.SIGKILL)
