"""The faults. Each is a context manager that breaks a process and then repairs it."""

import os
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import psycopg
import redis

from opsgym import registry
from tests.support.processes import wait_for

PARTS = ("gateway", "second gateway", *registry.service_names(), "worker", "redis", "postgres")
CLEAN_EXITS = (0, -signal.SIGTERM)  # uvicorn raises the signal again once it has drained
EVERY = [(kind, part) for kind in ("kill", "pause", "restart") for part in PARTS] + [("fill", "redis")] * 2
EVERY += [("fail over", "postgres"), ("fill the disk of", "postgres"), ("fill the disk of", "redis")]


class Fault(NamedTuple):
    kind: str  # one of KINDS
    part: str
    seconds: float = 0  # the least that it lasts

    def __str__(self):
        return f"{self.kind} {self.part}"


def plan(rng, count, every=EVERY):
    """Rounds of `every` kind of fault with its part. One group in four has two faults at once."""
    groups = []
    while sum(map(len, groups)) < count:
        for kind, part in rng.sample(every, len(every)):
            # The longer ones outlast the timeouts on Redis, the services and Postgres, and a trial's lease.
            fault = Fault(kind, part, rng.choice((0.5, 3, 7, 14) if "pause" in kind else (0, 1, 5)))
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
    """Pause a process and return its ids. Postgres has many processes, which it lists itself."""
    pids = [process.child.pid]
    if process is not stack.processes.get("postgres"):
        _signal(pids, signal.SIGSTOP)
        return pids
    with psycopg.connect(stack.variables("migrate")["OPSGYM_DATABASE_URL"], autocommit=True) as connection:
        _signal(pids, signal.SIGSTOP)
        pids += [pid for [pid] in connection.execute("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")]
    _signal(pids, signal.SIGSTOP)
    return pids


def _start_again(stack, process):
    def is_back():
        try:
            return process.ensure_running()
        except AssertionError:
            # Postgres will not start until every process of its last run has exited.
            if process is not stack.processes.get("postgres"):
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
        _start_again(stack, process)


@contextmanager
def restart(stack, process):
    status = process.stop()
    try:
        assert status in CLEAN_EXITS, process.log.read_text()[-2000:]
        yield
    finally:
        _start_again(stack, process)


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


@contextmanager
def fill_disk(stack, process):
    """No file of the process can be written. Redis and Postgres exit on that, and a local server goes on."""

    def limit(size):
        user = {"user": process.popen["user"]} if "user" in process.popen else {}
        for pid in pids:
            subprocess.run(["prlimit", f"--pid={pid}", f"--fsize={size}:"], capture_output=True, check=False, **user)

    pids = _freeze(stack, process)
    limit(1)
    _signal(pids, signal.SIGCONT)
    try:
        yield
    finally:
        limit("unlimited")
        if process is not stack.processes.get("server"):  # it may be exiting, or have a child that is limited
            with suppress(subprocess.TimeoutExpired):
                process.stop(signal.SIGQUIT)
        _start_again(stack, process)


@contextmanager
def fail_over(stack, process):
    """Every session ends, and those that replace it stay read-only, as on a demoted primary."""
    url = stack.variables("migrate")["OPSGYM_DATABASE_URL"]
    others = (
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'opsgym' AND pid <> pg_backend_pid()"
    )
    with psycopg.connect(url, dbname="postgres", autocommit=True) as operator:
        operator.execute("ALTER DATABASE opsgym SET default_transaction_read_only = on")
        operator.execute(others)
        try:
            yield
        finally:
            operator.execute("ALTER DATABASE opsgym RESET default_transaction_read_only")


KINDS = {
    "kill": kill,
    "pause": pause,
    "restart": restart,
    "fill": fill,
    "fill the disk of": fill_disk,
    "fail over": fail_over,
}


def copy_redis(stack):
    with pause(stack, stack["redis"]):
        shutil.copytree(stack.folder / "appendonlydir", stack.folder / "redis-copy")


def roll_redis_back(stack):
    """Restart Redis from the files that `copy_redis` copied."""
    with kill(stack, stack["redis"]):
        shutil.rmtree(stack.folder / "appendonlydir")
        (stack.folder / "redis-copy").rename(stack.folder / "appendonlydir")


def inject(stack, processes, group, ledger, kinds):
    """Keep these faults in place until they have affected the clients, and then repair them."""
    counts, parts = ledger.counts, {fault.part for fault in group}
    if "worker" in parts:
        wait_for(lambda: stack.sql("SELECT 1 FROM trials WHERE status = 'running'"), "a trial to interrupt", 120)
    with ExitStack() as held:
        for fault in group:
            held.enter_context(kinds[fault.kind](stack, processes[fault.part]))
        time.sleep(max(fault.seconds for fault in group) / 2)
        before = counts.copy()
        time.sleep(max(fault.seconds for fault in group) / 2)
        if parts <= {"worker", "postgres"} or (len(group) == 1 and "gateway" in group[0].part):
            wait_for(lambda: counts["steps"] > before["steps"] + 10, f"play to go on without {parts}")
        elif "the cluster" in parts:  # some of its faults only delay a reply
            wait_for(lambda: (counts - before).keys() & {"steps", "retries"}, "a client to step or retry")
        else:
            wait_for(lambda: counts["retries"] > before["retries"], f"a client to retry because of {parts}")
