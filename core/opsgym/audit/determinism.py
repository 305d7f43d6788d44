"""A replay, a save and load at each step, a fork and another process all give the same episode."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from opsgym.audit import elsewhere
from opsgym.audit.findings import Breach, NotChecked, raised
from opsgym.audit.play import Move, Run, scripted
from opsgym.audit.subject import Subject
from opsgym.audit.transcript import difference, transcript
from opsgym.contract import AnyEnvironment
from opsgym.episode import with_settlement
from opsgym.types import Json
from opsgym_services.tool import Refusal, ToolCall

_EPISODES_ELSEWHERE = 12


def check_determinism(subject: Subject) -> str:
    env, turns = subject.env, subject.turns()
    if not turns:
        raise NotChecked("There are no policies to replay.")
    for policy, seed in turns:
        _check_here(type(env)(*elsewhere.arguments_of(env)), subject.runs(policy)[seed])

    if not elsewhere.can_import(type(env)):
        raise NotChecked("Replays, saves and forks agree, but another process cannot import this class to try it.")
    # Watching makes play several times slower, so it has one seed.
    _check_elsewhere(subject, [(policy, 0) for policy in env.policies], hash_seed=1, watch=True)
    _check_elsewhere(subject, turns[:_EPISODES_ELSEWHERE], hash_seed=2, watch=False)
    return "Replays, saves, forks and other processes agree, and no clock or global generator is read."


def _check_elsewhere(subject: Subject, turns: list[tuple[str, int]], *, hash_seed: int, watch: bool) -> None:
    played = elsewhere.transcripts(subject.env, turns, hash_seed=hash_seed, watch=watch)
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
            raise Breach(f"{way}, {raised(fault.__cause__ or fault)}", run.replay()) from fault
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
        action, call = loaded.prepare(move)
        episode, info, ending = loaded.advance(action, _remotely(call) if call else None)
        episode = episode.end(ending) if ending else episode
        info = with_settlement(info, episode.progress)
        run = Run(run.scenario, [*run.episodes, episode], [*run.moves, move], [*run.infos, info])
    return run.play(scripted([]))


def _remotely(call: ToolCall) -> Any:
    tool = call.tool
    result = ToolCall(tool, dict(tool.input.model_validate_json(to_json(call.input)))).run()
    return result if isinstance(result, Refusal) else tool.output.validate_json(to_json(result))


def _compare(way: str, run: Run, expected: list[Json], actual: list[Json]) -> None:
    if json.dumps(expected) == json.dumps(actual):
        return
    for step, (one, other) in enumerate(zip(expected, actual, strict=False)):
        if found := difference(*json.loads(json.dumps([one, other]))):
            raise Breach(f"{way}, {found}.", run.until(step).replay())
