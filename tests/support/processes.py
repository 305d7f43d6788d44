"""Real processes for tests, and waiting on conditions."""

import itertools
import os
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support import watchdog
from tests.support.forking import ForkServer

OPSGYM = os.environ.get("COMMAND_UNDER_TEST") or str(Path(sys.executable).with_name("opsgym"))
PLAIN = {"trust_env": False, "verify": False}  # no proxy, and no certificates to load for each client

# Below the range that outgoing connections draw from, so a port stays free while its server is down.
_ports = itertools.count(15_000 + os.getpid() % 30 * 500)
_claims = []
_forks = None


def free_port():
    """A TCP port. Holding the UDP port of the same number reserves it against other test runs until this one ends."""
    while True:
        port, claim = next(_ports), socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port


def wait_for(condition, what, timeout=60, pause=0.03):
    """Returns the condition's first true value. A long wait polls less often, since polls take CPU time."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"gave up waiting for {what}"
        time.sleep(max(pause, min(waited / 8, 0.25)))
    return value


def answers(url):
    try:
        return httpx.get(url, **PLAIN).status_code == 200
    except httpx.TransportError:
        return False


def environment(variables):
    """The developer's own settings and keys must not reach a test."""
    ours = re.compile(r"(OPSGYM|OPENAI|OTEL|LH360)_.*|.*_(BASE_URL|SEED)|PORT|MODEL_NAME|HF_TOKEN")
    inherited = {name: value for name, value in os.environ.items() if not ours.fullmatch(name)}
    return inherited | {name: str(value) for name, value in variables.items()}


@contextmanager
def forking():
    """Inside this block `opsgym` starts as a fork. The benchmarks and the wheel's tests use the real executable."""
    global _forks
    server = ForkServer(environment({}))
    _forks = None if os.environ.get("COMMAND_UNDER_TEST") else server
    try:
        yield
    finally:
        _forks = None
        server.close()


def _start(command, variables, stdin, stdout, stderr, cwd, **popen):
    env = environment(variables)
    if _forks and command[0] == OPSGYM and not popen and _forks.takes(command, env):
        return _forks.start(command, env, cwd, (stdin, stdout, stderr))
    if not popen.get("start_new_session"):
        popen = {"process_group": watchdog.current().group} | popen
    return subprocess.Popen(command, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr, **popen)


def run_opsgym(arguments, variables, cwd, input="", timeout=120):
    """Runs the command to its end, on pipes of text, as `subprocess.run` does."""
    command = [OPSGYM, *arguments]
    (stdin, typed), (printed, stdout), (logged, stderr) = _pipe(), _pipe(), _pipe()
    with stdin, stdout, stderr:
        child = _start(command, variables, stdin, stdout, stderr, cwd)
    with printed, logged, ThreadPoolExecutor(3) as threads:
        threads.submit(_type, input, typed)
        outputs = [threads.submit(each.read) for each in (printed, logged)]
        try:
            return subprocess.CompletedProcess(command, child.wait(timeout), *(each.result() for each in outputs))
        finally:
            child.kill()


def install_package(source, folder):
    """Installs a local package alone in `folder`, for PYTHONPATH, and returns the folder."""
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    install = [sys.executable, "-m", "pip", "install", "--quiet", *offline, "--target", folder, source]
    subprocess.run(install, check=True, capture_output=True)
    return folder


def _pipe():
    return map(os.fdopen, os.pipe(), "rw")


def _type(text, pipe):
    with suppress(BrokenPipeError), pipe:
        pipe.write(text)


class Process:
    def __init__(self, command, log, *, env=None, ready=None, stop_with=signal.SIGTERM, **popen):
        self.command, self.log, self.env = command, log, env or {}
        self._ready, self._stop_with, self.popen = ready, stop_with, {"cwd": log.parent} | popen  # away from any .env
        self.child = None

    def start(self):
        with Path(os.devnull).open() as nothing, self.log.open("ab") as log:
            self.child = _start(self.command, self.env, nothing, log, log, **self.popen)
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

    def stop(self, with_signal=None, timeout=30):
        self.child.send_signal(with_signal or self._stop_with)
        try:
            return self.child.wait(timeout)
        except subprocess.TimeoutExpired as hung:
            self.child.send_signal(signal.SIGABRT)
            with suppress(subprocess.TimeoutExpired):
                self.child.wait(5)
            hung.add_note(self.log.read_text(errors="replace")[-10_000:])
            raise
        finally:
            self.child.kill()

    def kill(self):
        self.stop(signal.SIGKILL)
