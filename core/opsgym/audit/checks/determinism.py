"""Checks that a replay, a save and load at each step, a fork and another process all give the same episode."""

import json
import pkgutil
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from types import FrameType
from typing import Any

from pydantic_core import to_json

from opsgym.audit.processes import run_python
from opsgym.audit.report import CheckFailed, NotChecked, describe_exception
from opsgym.audit.rollouts import Action, Run, difference, following, scripted, transcript
from opsgym.audit.target import AuditTarget
from opsgym.environment import AnyEnvironment
from opsgym.episode import run_calls, with_settlement
from opsgym.types import Json
from opsgym_services.tool import ToolCall, ToolError

_TIME = ("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "process_time")
_CLOCKS = {*_TIME, "date.today", "datetime.today", "datetime.now", "datetime.utcnow"}
_GLOBAL_GENERATOR = getattr(random.random, "__self__", None)


def _can_import(env_class: type) -> bool:
    found: Any = sys.modules.get(env_class.__module__)
    for name in env_class.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is env_class and env_class.__module__ != "__main__"


def _arguments_of(env: AnyEnvironment) -> tuple[str, Json, Json]:
    """Returns the constructor arguments of an equal environment."""
    return env.task, env.config.model_dump(mode="json"), env.options.model_dump(mode="json")


def _play_and_print(job: str) -> None:
    name, arguments, pairs, should_profile = json.loads(job)
    profile = _ImpurityProfiler(package=name.partition(":")[0].partition(".")[0])
    with redirect_stdout(sys.stderr):
        sys.setprofile(profile if should_profile else None)
        env = pkgutil.resolve_name(name)(*arguments)
        played = [transcript(Run.start(env, seed).play(following(env.policies[policy]))) for policy, seed in pairs]
        sys.setprofile(None)
    print(json.dumps([profile.findings, played]))


class _ImpurityProfiler:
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


_SUBPROCESS_EPISODES = 12


def check_determinism(target: AuditTarget) -> str:
    env, pairs = target.env, target.policy_seed_pairs()
    if not pairs:
        raise NotChecked("There are no policies to replay.")
    for policy, seed in pairs:
        _check_in_process(type(env)(*_arguments_of(env)), target.runs(policy)[seed])

    if not _can_import(type(env)):
        raise NotChecked("Replays, saves and forks agree, but another process cannot import this class to try it.")
    # The profiler makes play several times slower, so it gets only one seed.
    _check_in_subprocess(target, [(policy, 0) for policy in env.policies], hash_seed=1, profile=True)
    _check_in_subprocess(target, pairs[:_SUBPROCESS_EPISODES], hash_seed=2, profile=False)
    return "Replays, saves, forks and other processes agree, and no clock or global generator is read."


def _check_in_subprocess(target: AuditTarget, pairs: list[tuple[str, int]], *, hash_seed: int, profile: bool) -> None:
    env_class, label = type(target.env), f"In a process with PYTHONHASHSEED={hash_seed}"
    job = json.dumps([f"{env_class.__module__}:{env_class.__qualname__}", _arguments_of(target.env), pairs, profile])
    done = run_python(_play_and_print, job, {"PYTHONHASHSEED": str(hash_seed)})
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise CheckFailed(f"{label}, it does not play: {last_line}")
    impure, played = json.loads(done.stdout)
    if impure:
        raise CheckFailed(impure[0])
    for (policy, seed), theirs in zip(pairs, played, strict=True):
        run = target.runs(policy)[seed]
        _compare(label, run, transcript(run), theirs)


def _check_in_process(env: AnyEnvironment, run: Run) -> None:
    variants: dict[str, Callable[[Run, list[Action]], Run]] = {
        "In a replay": lambda fresh, actions: fresh.play(scripted(actions)),
        "When a fork is played first": lambda fresh, actions: fresh.play(partial(_with_forks_first, actions)),
        "With a save and load at each step": _play_with_saves,
    }
    with run.failing_on_error():
        expected = transcript(run)
    for label, play in variants.items():
        try:
            actual = transcript(play(Run.start(env, run.scenario.seed), run.actions))
        except Exception as error:
            raise CheckFailed(f"{label}, {describe_exception(error.__cause__ or error)}", run.replay()) from error
        _compare(label, run, expected, actual)


def _with_forks_first(actions: list[Action], run: Run) -> Iterator[Action]:
    for action in actions:
        run.last.step(action)
        run.last.step(None)
        yield action


def _play_with_saves(run: Run, actions: list[Action]) -> Run:
    """Plays as a deployment does, with the state and each service call going through JSON."""
    env = run.last.env
    for action in actions:
        loaded = replace(run.last, state=env.state_type.model_validate_json(run.last.state.model_dump_json()))
        parsed, calls = loaded.prepare(action)
        episode, info, ending = loaded.advance(parsed, run_calls(calls, _call_through_json))
        episode = episode.end(ending) if ending else episode
        info = with_settlement(info, episode.progress)
        run = Run(run.scenario, [*run.episodes, episode], [*run.actions, action], [*run.infos, info])
    return run.play(scripted([]))


def _call_through_json(call: ToolCall) -> Any:
    tool = call.tool
    result = ToolCall(tool, dict(tool.input.model_validate_json(to_json(call.input)))).run()
    return result if isinstance(result, ToolError) else tool.output.validate_json(to_json(result))


def _compare(label: str, run: Run, expected: list[Json], actual: list[Json]) -> None:
    if json.dumps(expected) == json.dumps(actual):
        return
    for step, (one, other) in enumerate(zip(expected, actual, strict=False)):
        if found := difference(*json.loads(json.dumps([one, other]))):
            raise CheckFailed(f"{label}, {found}.", run.until(step).replay())
