"""Checks that the agent is never shown the seed, or anything that depends on answers that are still hidden."""

import json
from dataclasses import replace
from random import Random
from typing import Any

from pydantic import BaseModel

from opsgym.audit.report import CheckFailed, NotChecked
from opsgym.audit.rollouts import Run, difference, following, scripted
from opsgym.audit.target import AuditTarget

_MARKER_SEED = 7_350_918_264_047  # too long to appear by accident


class _MergeConflict(Exception):
    """The step and the change of answers both touched one value."""


def check_leaks(target: AuditTarget) -> str:
    env = target.env
    for player in (scripted([None]), *map(following, env.policies.values())):
        run = Run.start(env, _MARKER_SEED).play(player)
        for step in range(len(run.actions) + 1):
            if str(_MARKER_SEED) in json.dumps(run.view(step)):
                raise CheckFailed("The agent is shown the seed.", run.until(step).replay())

    views = replies = 0
    runs = [target.runs(policy)[seed] for policy, seed in target.policy_seed_pairs()]
    runs += [Run.start(env, seed).play(scripted([None])) for seed in range(target.seeds)]
    for number, run in enumerate(runs):
        rng = run.scenario.rng("leaks", number)
        for step in range(len(run.actions) + 1):
            so_far = run.until(step)
            with so_far.failing_on_error():
                if other := _other_answers(so_far, rng):
                    _compare(so_far, _with_state(so_far, other))
                    views += 1
                    replies += step > 0 and _check_feedback(so_far, other)
    if not views:
        raise NotChecked("The seed does not show, but with_other_answers() changes nothing.")
    return f"Other answers change none of {views:,} views and {replies:,} replies, and the seed does not show."


def _other_answers(run: Run, rng: Random) -> BaseModel | None:
    episode = run.last
    other = None if episode.progress.done else episode.env.with_other_answers(episode.state, rng)
    return None if other == episode.state else other


def _with_state(run: Run, state: BaseModel) -> Run:
    variant = run.until(len(run.actions))
    variant.episodes[-1] = replace(run.last, state=state)
    return variant


def _check_feedback(run: Run, other: BaseModel) -> bool:
    """Plays the last step again, as if the answers that it left hidden had been the other ones all along."""
    earlier = run.until(len(run.actions) - 1)
    states = (each.model_dump(mode="json") for each in (earlier.last.state, run.last.state, other))
    try:
        merged = _merge(*states)
    except _MergeConflict:
        return False
    variant = _with_state(earlier, run.last.env.state_type.model_validate_json(json.dumps(merged)))
    variant.step(run.actions[-1])
    _compare(run, variant)
    return True


def _merge(before: Any, after: Any, other: Any) -> Any:
    """A three-way merge: `before`, with the changes that lead from `after` to `other`."""
    if after == other:
        return before
    if before == after:
        return other
    sides = (before, after, other)
    if all(isinstance(each, dict) for each in sides) and before.keys() == after.keys() == other.keys():
        return {key: _merge(before[key], after[key], other[key]) for key in before}
    if all(isinstance(each, list) for each in sides) and len(before) == len(after) == len(other):
        return [_merge(*each) for each in zip(*sides, strict=True)]
    raise _MergeConflict


def _compare(run: Run, variant: Run) -> None:
    step = len(run.actions)
    if found := difference(run.view(step), variant.view(step)):
        raise CheckFailed(f"When only the hidden answers change, {found}.", run.replay())
