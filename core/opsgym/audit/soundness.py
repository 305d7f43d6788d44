"""The contract check: whatever is played, the environment answers, in plain JSON that fits its schemas."""

import json
import math
from random import Random

from opsgym.audit.findings import Breach, brief
from opsgym.audit.play import Move, Run, scripted
from opsgym.audit.subject import Subject
from opsgym.audit.texts import rewritten, strings
from opsgym.contract import AnyEnvironment
from opsgym.validation import MAX_TEXT_LENGTH, parse

_ODD_STEPS = 40
_ODD_TEXTS = ("", " \n", "{0} %s \\ ( [ * İß 😀", "9" * MAX_TEXT_LENGTH)


def check_contract(subject: Subject) -> str:
    env = subject.env
    if not env.rules().strip():
        raise Breach("rules() is empty.")
    json.dumps([env.reply_schema(), env.tools(), env.observation_type.model_json_schema()], allow_nan=False)
    for example in env.reply_schema().get("examples", ()):
        parse(env.action_type, example, "example")

    runs = [run for policy in env.policies for run in subject.runs(policy)]
    steps = [(run, step) for run in runs for step in range(len(run.moves))]
    for run, step in Random(0).sample(steps, min(len(steps), subject.seeds, _ODD_STEPS)):
        runs += [run.until(step).play(scripted([odd])) for odd in _odd_moves(env, run.moves[step])]
    seen: set[int] = set()  # forks share their earlier steps
    for run in runs:
        for step in range(len(run.moves) + 1):
            if id(run.episodes[step]) not in seen:
                seen.add(id(run.episodes[step]))
                _check_step(run.until(step))
    return f"{len(seen):,} steps, some with odd text or no action, were answered in JSON that fits the schemas."


def _odd_moves(env: AnyEnvironment, move: Move) -> list[Move]:
    odd = (rewritten(env, move, [old], new) for old in list(strings(move))[-3:] for new in _ODD_TEXTS)
    return [None, *(each for each in odd if each != move)]


def _check_step(run: Run) -> None:
    with run.blamed():
        view = run.view(len(run.moves))
        if info := view["info"]:
            if not all(map(math.isfinite, info["reward_breakdown"].values())):
                raise Breach(f"A reward is not finite: {brief(info['reward_breakdown'])}.", run.replay())
            if not info["explanation"].strip():
                raise Breach("A step has no explanation.", run.replay())
        if not view["describe"].strip():
            raise Breach("describe() is empty.", run.replay())
        json.dumps([view, run.last.progress.grade], allow_nan=False)
        run.last.env.observation_type.model_validate_json(json.dumps(view["observation"]), by_name=True)
