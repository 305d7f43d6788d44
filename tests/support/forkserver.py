"""A program that imports opsgym once, and then forks a run of the command for each request. See `forking.py`."""

import faulthandler
import gc
import json
import os
import pkgutil
import runpy
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module
from importlib.metadata import entry_points

# A module that is not listed is imported by each fork. None listed may read a variable or start a thread on import.
_PRELOADED = """
    opsgym_cli.main opsgym_cli.app opsgym_cli.server.local opsgym_cli.connect opsgym_worker.app opsgym_services.app
    openai genai_prices.data opsgym.audit rich.console rich.progress rich.table yaml
    alembic.command celery.apps.worker celery.worker.consumer celery.app.amqp httpcore lupa.lua51
    kombu.transport.memory kombu.transport.redis psycopg sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite
    uvicorn.protocols.http.auto uvicorn.protocols.websockets.auto anyio._backends._asyncio
    opsgym.env opsgym_storage.redis.local charset_normalizer encodings.idna sqlite3 uvicorn.lifespan.on
    celery.app.control celery.app.events celery.backends.base celery.concurrency.thread celery.events
    celery.worker.autoscale celery.worker.components celery.worker.strategy kombu.mixins kombu.pidbox
"""


def _preload():
    gc.disable()
    for name in _PRELOADED.split():
        import_module(name)
    for each in entry_points(group="opsgym.environments"):
        each.load()
    assert threading.active_count() == 1 and "opsgym_cli.render.terminal" not in sys.modules  # it reads variables
    gc.freeze()
    gc.enable()


def _reap(*_):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _serve(requests):
    """Returns only in a new process, with the caller's socket and its three standard streams."""
    signal.signal(signal.SIGCHLD, _reap)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            requests.close()
            return descriptors
        for each in descriptors:
            os.close(each)
    os._exit(0)


def _report(pid, caller):
    """Only a parent learns how a process ended, so this one stays to tell the caller."""
    try:
        caller.sendall(pid.to_bytes(4))
        caller.sendall(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]).to_bytes(4, signed=True))
    finally:
        os._exit(0)


def _extend_path(variables):
    """Applies PYTHONPATH. If it would replace a module that is already imported, the real executable starts instead."""
    folders = [folder for folder in variables.get("PYTHONPATH", "").split(os.pathsep) if folder]
    if any(each.name in sys.modules or each.name == "sitecustomize" for each in pkgutil.iter_modules(folders)):
        os.execv(sys.argv[0], sys.argv)
    sys.path[:0] = folders


def main():
    _preload()
    address, *streams = _serve(socket.socket(fileno=int(sys.argv[1])))
    with socket.socket(fileno=address) as caller:
        with caller.makefile() as lines:
            sys.argv, variables, folder = json.loads(lines.readline())
        pid = os.fork()
        for number, stream in enumerate(streams):
            if pid == 0:
                os.dup2(stream, number)
            os.close(stream)
        if pid:
            _report(pid, caller)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    _extend_path(variables)
    faulthandler.enable()  # so that a process that is aborted for hanging logs where it hung
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
