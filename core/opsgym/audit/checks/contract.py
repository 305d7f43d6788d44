"""Checks that the environment handles any action, that scores span 0 to 1, and that scenarios vary."""

import json
import math
from random import Random
from typing import Any

from opsgym.audit.report import CheckFailed, brief
from opsgym.audit.rollouts import Action, Run, rewritten, scripted, strings, summarise
from opsgym.audit.target import AuditTarget
from opsgym.choices import OPEN_SPLITS
from opsgym.environment import AnyEnvironment
from opsgym.types import Scenario
from opsgym.validation import MAX_TEXT_LENGTH, parse

_ODD_STEPS = 40
_ODD_TEXTS = ("", " \n", "{0} %s \\ ( [ * İß 😀", "9" * MAX_TEXT_LENGTH)


def check_contract(target: AuditTarget) -> str:
    env = target.env
    if not env.rules().strip():
        raise CheckFailed("rules() is empty.")
    json.dumps([env.reply_schema(), env.tools(), env.observation_type.model_json_schema()], allow_nan=False)
    for example in env.reply_schema().get("examples", ()):
        parse(env.action_type, example, "example")

    runs = [run for policy in env.policies for run in target.runs(policy)]
    steps = [(run, step) for run in runs for step in range(len(run.actions))]
    for run, step in Random(0).sample(steps, min(len(steps), target.seeds, _ODD_STEPS)):
        runs += [run.until(step).play(scripted([odd])) for odd in _odd_actions(env, run.actions[step])]
    seen: set[int] = set()  # forks share their earlier steps
    for run in runs:
        for step in range(len(run.actions) + 1):
            if id(run.episodes[step]) not in seen:
                seen.add(id(run.episodes[step]))
                _check_step(run.until(step))
    return f"{len(seen):,} steps, some with odd text or no action, were answered in JSON that fits the schemas."


def _odd_actions(env: AnyEnvironment, action: Action) -> list[Action]:
    odd = (rewritten(env, action, [old], new) for old in list(strings(action))[-3:] for new in _ODD_TEXTS)
    return [None, *(each for each in odd if each != action)]


def _check_step(run: Run) -> None:
    with run.failing_on_error():
        view = run.view(len(run.actions))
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


def check_reference(target: AuditTarget) -> str:
    runs = target.runs("reference")
    if failed := [run for run in runs if not run.result.success]:
        raise CheckFailed(f"The reference does not succeed on {len(failed)} of {len(runs)} seeds.", failed[0].replay())
    mean = summarise("reference", [run.result for run in runs]).score
    if mean < REFERENCE_FLOOR:
        worst = min(runs, key=lambda run: run.result.score)
        raise CheckFailed(f"The reference's mean score is {mean:.4f}, under {REFERENCE_FLOOR}.", worst.replay())
    return f"It succeeds on every seed, with a mean score of {mean:.3f}."


def check_noop(target: AuditTarget) -> str:
    env = target.env
    variants = {"The noop policy": target.runs("noop")} if "noop" in env.policies else {}
    for label, actions in (("Ending at once", []), ("Sending only unparsable turns", [None] * env.max_steps)):
        variants[label] = [Run.start(env, seed).play(scripted(actions)) for seed in range(target.seeds)]
    for label, runs in variants.items():
        for run in runs:
            target.record(label, run)
            if run.result.success:
                raise CheckFailed(f"{label} succeeds.", run.replay())
            if run.result.score > NOOP_CEILING:
                raise CheckFailed(f"{label} scores {run.result.score:.3f}, over {NOOP_CEILING}.", run.replay())
    highest = max(run.result.score for runs in variants.values() for run in runs)
    return f"Doing nothing never succeeds, and scores at most {highest:.3f}."


LEAST_DISTINCT = 0.95


def check_variety(target: AuditTarget) -> str:
    first: dict[str, Scenario] = {}
    for split in OPEN_SPLITS:
        repeats = []
        for seed in range(target.seeds):
            run = Run.start(target.env, seed, split)
            content = json.dumps(_without_seed_and_split(run.last.state.model_dump(mode="json"), run.scenario))
            earlier = first.setdefault(content, run.scenario)
            if earlier.split != split:
                raise CheckFailed(
                    f"Seed {earlier.seed} of the {earlier.split} split is also seed {seed} of the {split} split."
                )
            if earlier.seed != seed:
                repeats.append(f"seeds {earlier.seed} and {seed}")
        if (distinct := target.seeds - len(repeats)) < LEAST_DISTINCT * target.seeds:
            raise CheckFailed(
                f"Only {distinct} of {target.seeds} {split} scenarios are distinct: {repeats[0]} are alike."
            )
    return f"{len(first):,} of {target.seeds * len(OPEN_SPLITS):,} scenarios are distinct, and none is in two splits."


def _without_seed_and_split(value: Any, scenario: Scenario) -> Any:
    """A state may record its own seed and split, which would make every copy of one scenario look new."""
    if isinstance(value, dict):
        labels = (("seed", scenario.seed), ("split", scenario.split))
        return {
            key: _without_seed_and_split(each, scenario) for key, each in value.items() if (key, each) not in labels
        }
    return value
