"""Starts the audit's child processes. Each exits when its parent is interrupted or dies, even by SIGKILL."""

import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import wait
from typing import Any, TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

_TIMEOUT_SECONDS = 600


def map_in_processes(function: Callable[[ItemT], ResultT], items: Iterable[ItemT], processes: int) -> list[ResultT]:
    stop_requests, stop = multiprocessing.Pipe(duplex=False)
    logs_errors = logging.getLogger().isEnabledFor(logging.ERROR)
    pool = ProcessPoolExecutor(processes, initializer=_set_up_worker, initargs=(stop_requests, logs_errors))
    with stop_requests, stop, pool:
        try:
            return [future.result() for future in [pool.submit(function, item) for item in items]]
        except BaseException:
            stop.send(None)  # otherwise the pool would wait for every task to finish
            raise


def _set_up_worker(stop_requests: Any, logs_errors: bool) -> None:
    if not logs_errors:  # a spawned process does not inherit its parent's logging settings
        logging.disable(logging.ERROR)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    parent = multiprocessing.parent_process()
    assert parent
    _exit_after(lambda: wait([stop_requests, parent.sentinel]))


def run_python(
    function: Callable[[str], None], argument: str, variables: dict[str, str]
) -> subprocess.CompletedProcess[str]:
    """Calls a module-level function in a new interpreter, with these environment variables added."""
    code = (
        f"import sys, {__name__} as processes, {function.__module__} as module; "
        f"processes.exit_when_stdin_closes(); module.{function.__name__}(sys.argv[1])"
    )
    read_end, write_end = os.pipe()
    try:
        return subprocess.run(
            [sys.executable, "-P", "-c", code, argument],
            stdin=read_end,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **variables},
            capture_output=True,
            text=True,
            timeout=_TIMEOUT_SECONDS,
        )
    finally:
        os.close(read_end)
        os.close(write_end)


def exit_when_stdin_closes() -> None:
    """Only the parent holds the other end of standard input, so the system closes it when the parent dies."""
    _exit_after(lambda: os.read(0, 1))


def _exit_after(block: Callable[[], object]) -> None:
    def watch() -> None:
        block()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
