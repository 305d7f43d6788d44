"""What is done to a deployment's processes, and undone."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import psycopg
import redis

from opsgym_services.app import SERVICES
from tests.support.processes import wait_for

PARTS = ("gateway", "second gateway", *SERVICES, "worker", "redis", "postgres")
CLEAN_EXITS = (0, -signal.SIGTERM)  # uvicorn raises the signal again once it has drained


class Fault(NamedTuple):
    kind: str  # kill, pause, restart or fill
    part: str
    seconds: float = 0  # the least that it lasts

    def __str__(self):
        return f"{self.kind} {self.part}"


def plan(rng, count):
    """Rounds of every kind of fault on every part. One group in four has two faults at once."""
    every = [(kind, part) for kind in ("kill", "pause", "restart") for part in PARTS] + [("fill", "redis")] * 2
    groups = []
    while sum(map(len, groups)) < count:
        for kind, part in rng.sample(every, len(every)):
            # The longer ones outlast the timeouts on Redis, the services and Postgres, and a trial's lease.
            fault = Fault(kind, part, rng.choice((0.5, 3, 7, 14) if kind == "pause" else (0, 1, 5)))
            if groups and len(groups[-1]) == 1 and groups[-1][0].part != part and rng.random() < 1 / 3:
                groups[-1].append(fault)
            else:
                groups.append([fault])
    return groups


def _signal(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _freeze(stack, process):
    """Stop a process and give its ids. Postgres is a process for each connection and more, which it lists itself."""
    pids = [process.child.pid]
    if process is not stack["postgres"]:
        _signal(pids, signal.SIGSTOP)
        return pids
    with psycopg.connect(stack.variables("migrate")["OPSGYM_DATABASE_URL"], autocommit=True) as connection:
        _signal(pids, signal.SIGSTOP)
        pids += [pid for [pid] in connection.execute("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")]
    _signal(pids, signal.SIGSTOP)
    return pids


def _revive(stack, process):
    def is_back():
        try:
            return process.ensure_running()
        except AssertionError:
            # Postgres will not start until the last process of its former life has gone.
            if process is not stack["postgres"]:
                raise

    wait_for(is_back, "Postgres to start", pause=0.2)


@contextmanager
def pause(stack, process):
    pids = _freeze(stack, process)
    try:
        yield
    finally:
        _signal(pids, signal.SIGCONT)


@contextmanager
def kill(stack, process):
    _signal(_freeze(stack, process), signal.SIGKILL)
    process.child.wait()
    try:
        yield
    finally:
        _revive(stack, process)


@contextmanager
def restart(stack, process):
    status = process.stop()
    try:
        assert status in CLEAN_EXITS, process.log.read_text()[-2000:]
        yield
    finally:
        _revive(stack, process)


@contextmanager
def memory_limit(client, size):
    former = client.config_get("maxmemory")["maxmemory"]
    client.config_set("maxmemory", size)
    try:
        yield
    finally:
        client.config_set("maxmemory", former)


@contextmanager
def fill(stack, process):
    """Bring Redis's limit down to near its size, fill it, and go on taking whatever room the archiver makes."""
    client, is_over = stack.redis(), threading.Event()

    def press():
        while not is_over.wait(0.02):
            with suppress(redis.OutOfMemoryError):
                while True:
                    client.rpush("ballast", bytes(1 << 16))

    with client, memory_limit(client, client.info("memory")["used_memory"] + (1 << 20)), ThreadPoolExecutor(1) as pool:
        pressing = pool.submit(press)
        try:
            yield
        finally:
            is_over.set()
            pressing.result()
            client.delete("ballast")


KINDS = {"kill": kill, "pause": pause, "restart": restart, "fill": fill}


def inflict(stack, processes, group, ledger):
    """Hold these faults until the clients have felt them, and mend them."""
    counts, parts = ledger.counts, {fault.part for fault in group}
    if "worker" in parts:
        wait_for(lambda: stack.sql("SELECT 1 FROM trials WHERE status = 'running'"), "a trial to interrupt", 120)
    with ExitStack() as held:
        for fault in group:
            held.enter_context(KINDS[fault.kind](stack, processes[fault.part]))
        time.sleep(max(fault.seconds for fault in group) / 2)
        before = counts.copy()
        time.sleep(max(fault.seconds for fault in group) / 2)
        if parts <= {"worker", "postgres"} or (len(group) == 1 and "gateway" in group[0].part):
            wait_for(lambda: counts["steps"] > before["steps"] + 10, f"play to go on without {parts}")
        else:
            wait_for(lambda: counts["retries"] > before["retries"], f"a client to miss {parts}")
