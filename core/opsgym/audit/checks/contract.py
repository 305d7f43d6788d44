"""Checks that the environment answers any play, that scores span 0 to 1, and that scenarios vary."""

import json
import math
from random import Random
from typing import Any

from opsgym.audit.report import CheckFailed, brief
from opsgym.audit.rollouts import Move, Run, rewritten, scripted, strings, summarise
from opsgym.audit.target import AuditTarget
from opsgym.choices import OPEN_SPLITS
from opsgym.environment import AnyEnvironment
from opsgym.types import Scenario
from opsgym.validation import MAX_TEXT_LENGTH, parse

_ODD_STEPS = 40
_ODD_TEXTS = ("", " \n", "{0} %s \\ ( [ * İß 😀", "9" * MAX_TEXT_LENGTH)


def check_contract(subject: AuditTarget) -> str:
    env = subject.env
    if not env.rules().strip():
        raise CheckFailed("rules() is empty.")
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
                raise CheckFailed(f"A reward is not finite: {brief(info['reward_breakdown'])}.", run.replay())
            if not info["explanation"].strip():
                raise CheckFailed("A step has no explanation.", run.replay())
        if not view["describe"].strip():
            raise CheckFailed("describe() is empty.", run.replay())
        json.dumps([view, run.last.progress.grade], allow_nan=False)
        run.last.env.observation_type.model_validate_json(json.dumps(view["observation"]), by_name=True)


REFERENCE_FLOOR = 0.95
NOOP_CEILING = 0.05


def check_reference(subject: AuditTarget) -> str:
    runs = subject.runs("reference")
    if lost := [run for run in runs if not run.outcome.success]:
        raise CheckFailed(f"The reference does not succeed on {len(lost)} of {len(runs)} seeds.", lost[0].replay())
    mean = summarise("reference", [run.outcome for run in runs]).score
    if mean < REFERENCE_FLOOR:
        worst = min(runs, key=lambda run: run.outcome.score)
        raise CheckFailed(f"The reference's mean score is {mean:.4f}, under {REFERENCE_FLOOR}.", worst.replay())
    return f"It succeeds on every seed, with a mean score of {mean:.3f}."


def check_noop(subject: AuditTarget) -> str:
    env = subject.env
    ways = {"The noop policy": subject.runs("noop")} if "noop" in env.policies else {}
    for way, moves in (("Ending at once", []), ("Sending only unparsable turns", [None] * env.max_steps)):
        ways[way] = [Run.start(env, seed).play(scripted(moves)) for seed in range(subject.seeds)]
    for way, runs in ways.items():
        for run in runs:
            subject.record(way, run)
            if run.outcome.success:
                raise CheckFailed(f"{way} succeeds.", run.replay())
            if run.outcome.score > NOOP_CEILING:
                raise CheckFailed(f"{way} scores {run.outcome.score:.3f}, over {NOOP_CEILING}.", run.replay())
    highest = max(run.outcome.score for runs in ways.values() for run in runs)
    return f"Doing nothing never succeeds, and scores at most {highest:.3f}."


LEAST_DISTINCT = 0.95


def check_variety(subject: AuditTarget) -> str:
    first: dict[str, Scenario] = {}
    for split in OPEN_SPLITS:
        repeats = []
        for seed in range(subject.seeds):
            run = Run.start(subject.env, seed, split)
            content = json.dumps(_unlabelled(run.last.state.model_dump(mode="json"), run.scenario))
            twin = first.setdefault(content, run.scenario)
            if twin.split != split:
                raise CheckFailed(
                    f"Seed {twin.seed} of the {twin.split} split is also seed {seed} of the {split} split."
                )
            if twin.seed != seed:
                repeats.append(f"seeds {twin.seed} and {seed}")
        if (distinct := subject.seeds - len(repeats)) < LEAST_DISTINCT * subject.seeds:
            raise CheckFailed(
                f"Only {distinct} of {subject.seeds} {split} scenarios are distinct: {repeats[0]} are alike."
            )
    return f"{len(first):,} of {subject.seeds * len(OPEN_SPLITS):,} scenarios are distinct, and none is in two splits."


def _unlabelled(value: Any, scenario: Scenario) -> Any:
    """A state may record its own seed and split, which would make every copy of one scenario look new."""
    if isinstance(value, dict):
        labels = (("seed", scenario.seed), ("split", scenario.split))
        return {key: _unlabelled(each, scenario) for key, each in value.items() if (key, each) not in labels}
    return value
