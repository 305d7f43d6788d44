"""Plays the built-in policies in a new process, which has its own hash seed and watches for impure calls."""

import json
import os
import pkgutil
import random
import subprocess
import sys
from contextlib import redirect_stdout
from types import FrameType
from typing import Any

from opsgym.audit.findings import Breach
from opsgym.audit.play import Run, following
from opsgym.audit.transcript import transcript
from opsgym.contract import AnyEnvironment
from opsgym.types import Json

_TIMEOUT_SECONDS = 600
_TIME = ("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "process_time")
_CLOCKS = {*_TIME, "date.today", "datetime.today", "datetime.now", "datetime.utcnow"}
_GLOBAL_GENERATOR = getattr(random.random, "__self__", None)


def can_import(kind: type) -> bool:
    found: Any = sys.modules.get(kind.__module__)
    for name in kind.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is kind and kind.__module__ != "__main__"


def arguments_of(env: AnyEnvironment) -> tuple[str, Json, Json]:
    """What makes another like it."""
    return env.task, env.config.model_dump(mode="json"), env.options.model_dump(mode="json")


def transcripts(env: AnyEnvironment, turns: list[tuple[str, int]], *, hash_seed: int, watch: bool) -> list[list[Json]]:
    """One for each policy and seed in `turns`."""
    kind = type(env)
    done = subprocess.run(
        [sys.executable, "-P", "-c", f"import {__name__} as it; it.main()"],
        input=json.dumps([f"{kind.__module__}:{kind.__qualname__}", arguments_of(env), turns, watch]),
        env={**os.environ, "PYTHONHASHSEED": str(hash_seed), "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=_TIMEOUT_SECONDS,
    )
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise Breach(f"In a process with PYTHONHASHSEED={hash_seed}, it does not play: {last_line}")
    impure, played = json.loads(done.stdout)
    if impure:
        raise Breach(impure[0])
    return list(played)


def main() -> None:
    name, arguments, turns, watching = json.load(sys.stdin)
    watch = _Watch(package=name.partition(":")[0].partition(".")[0])
    with redirect_stdout(sys.stderr):
        sys.setprofile(watch if watching else None)
        env = pkgutil.resolve_name(name)(*arguments)
        played = [transcript(Run.start(env, seed).play(following(env.policies[policy]))) for policy, seed in turns]
        sys.setprofile(None)
    print(json.dumps([watch.findings, played]))


class _Watch:
    """A profiler that notes where one package reads a clock or the global generator.

    Comparing outputs is not enough: today's date is the same in every replay made today.
    """

    def __init__(self, package: str) -> None:
        self.package = package
        self.findings: list[str] = []

    def __call__(self, frame: FrameType, event: str, function: Any) -> None:
        if event != "c_call" or self.findings:
            return
        if function.__self__ is _GLOBAL_GENERATOR:
            what = "uses the global random generator, and not scenario.rng()"
        elif function.__qualname__ in _CLOCKS:
            what = f"reads a clock, with {function.__qualname__}()"
        else:
            return
        while frame.f_back and frame.f_globals.get("__name__") == "random":
            frame = frame.f_back
        if frame.f_globals.get("__name__", "").partition(".")[0] == self.package:
            self.findings.append(f"{frame.f_code.co_filename}:{frame.f_lineno} {what}.")
