"""Checks that a replay, a save and load at each step, a fork and another process all give the same episode."""

import json
import pkgutil
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from types import FrameType
from typing import Any

from pydantic_core import to_json

from opsgym.audit.processes import run_python
from opsgym.audit.report import CheckFailed, NotChecked, raised
from opsgym.audit.rollouts import Move, Run, difference, following, scripted, transcript
from opsgym.audit.target import AuditTarget
from opsgym.environment import AnyEnvironment
from opsgym.episode import run_calls, with_settlement
from opsgym.types import Json
from opsgym_services.tool import ToolCall, ToolError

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
    job = json.dumps([f"{kind.__module__}:{kind.__qualname__}", arguments_of(env), turns, watch])
    done = run_python(main, job, {"PYTHONHASHSEED": str(hash_seed)})
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise CheckFailed(f"In a process with PYTHONHASHSEED={hash_seed}, it does not play: {last_line}")
    impure, played = json.loads(done.stdout)
    if impure:
        raise CheckFailed(impure[0])
    return list(played)


def main(job: str) -> None:
    name, arguments, turns, watching = json.loads(job)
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


_EPISODES_ELSEWHERE = 12


def check_determinism(subject: AuditTarget) -> str:
    env, turns = subject.env, subject.turns()
    if not turns:
        raise NotChecked("There are no policies to replay.")
    for policy, seed in turns:
        _check_here(type(env)(*arguments_of(env)), subject.runs(policy)[seed])

    if not can_import(type(env)):
        raise NotChecked("Replays, saves and forks agree, but another process cannot import this class to try it.")
    # Watching makes play several times slower, so it has one seed.
    _check_elsewhere(subject, [(policy, 0) for policy in env.policies], hash_seed=1, watch=True)
    _check_elsewhere(subject, turns[:_EPISODES_ELSEWHERE], hash_seed=2, watch=False)
    return "Replays, saves, forks and other processes agree, and no clock or global generator is read."


def _check_elsewhere(subject: AuditTarget, turns: list[tuple[str, int]], *, hash_seed: int, watch: bool) -> None:
    played = transcripts(subject.env, turns, hash_seed=hash_seed, watch=watch)
    for (policy, seed), theirs in zip(turns, played, strict=True):
        run = subject.runs(policy)[seed]
        _compare(f"In a process with PYTHONHASHSEED={hash_seed}", run, transcript(run), theirs)


def _check_here(env: AnyEnvironment, run: Run) -> None:
    ways: dict[str, Callable[[Run, list[Move]], Run]] = {
        "In a replay": lambda fresh, moves: fresh.play(scripted(moves)),
        "When a fork is played first": lambda fresh, moves: fresh.play(lambda so_far: _forking(so_far, moves)),
        "With a save and load at each step": _saving,
    }
    with run.blamed():
        expected = transcript(run)
    for way, play in ways.items():
        try:
            actual = transcript(play(Run.start(env, run.scenario.seed), run.moves))
        except Exception as fault:
            raise CheckFailed(f"{way}, {raised(fault.__cause__ or fault)}", run.replay()) from fault
        _compare(way, run, expected, actual)


def _forking(run: Run, moves: list[Move]) -> Iterator[Move]:
    for move in moves:
        run.last.step(move)
        run.last.step(None)
        yield move


def _saving(run: Run, moves: list[Move]) -> Run:
    """As a deployment plays: the state and each tool call go through JSON."""
    env = run.last.env
    for move in moves:
        loaded = replace(run.last, state=env.state_type.model_validate_json(run.last.state.model_dump_json()))
        action, calls = loaded.prepare(move)
        episode, info, ending = loaded.advance(action, run_calls(calls, _remotely))
        episode = episode.end(ending) if ending else episode
        info = with_settlement(info, episode.progress)
        run = Run(run.scenario, [*run.episodes, episode], [*run.moves, move], [*run.infos, info])
    return run.play(scripted([]))


def _remotely(call: ToolCall) -> Any:
    tool = call.tool
    result = ToolCall(tool, dict(tool.input.model_validate_json(to_json(call.input)))).run()
    return result if isinstance(result, ToolError) else tool.output.validate_json(to_json(result))


def _compare(way: str, run: Run, expected: list[Json], actual: list[Json]) -> None:
    if json.dumps(expected) == json.dumps(actual):
        return
    for step, (one, other) in enumerate(zip(expected, actual, strict=False)):
        if found := difference(*json.loads(json.dumps([one, other]))):
            raise CheckFailed(f"{way}, {found}.", run.until(step).replay())
