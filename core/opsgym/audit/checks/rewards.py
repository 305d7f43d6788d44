"""Checks that rewards agree with scores, that no play out-earns the reference, and that causes explain lost score."""

from collections.abc import Iterator
from itertools import combinations, cycle
from random import Random

from opsgym.audit.report import CheckFailed, NotChecked, brief
from opsgym.audit.rollouts import ROUNDING, Action, Run, following, scripted
from opsgym.audit.target import AuditTarget, RecordedRun

_SEARCH_ROUNDS = 12


def check_farming(target: AuditTarget) -> str:
    if not target.env.reference_is_best:
        raise NotChecked("The environment declares that its reference can be beaten.")
    tried = 0
    for seed, reference in enumerate(target.runs("reference")):
        rng = reference.scenario.rng("farming")
        alternatives = {f"The {name} policy": target.runs(name)[seed] for name in target.env.policies}
        for name, policy in target.env.shortcuts().items():
            alternatives[f"The shortcut '{name}'"] = reference.until(0).play(following(policy))
        pool = [run.actions for run in alternatives.values() if run.actions] + [[None]]
        for label, run in (*alternatives.items(), *_patterns(reference, rng), *_search(reference, pool, rng)):
            tried += 1
            target.record(label, run)
            if excess := run.result.excess_over(reference.result, "the reference"):
                raise CheckFailed(f"{label} gets {excess}.", run.replay())
    return f"None of {tried:,} episodes out-earns the reference."


def _patterns(reference: Run, rng: Random) -> Iterator[tuple[str, Run]]:
    actions, budget = reference.actions, reference.last.env.max_steps
    for step in range(len(actions)):
        yield "Quitting early", reference.quit_after(step)
    yield "Playing each action twice", _varied(reference, [action for action in actions for _ in range(2)])
    for length in range(1, min(3, len(actions)) + 1):
        stop = rng.randint(length, len(actions))
        loop = actions[stop - length : stop]
        label = "Repeating an action" if length == 1 else f"Cycling {length} actions"
        spare = [action for action, _ in zip(cycle(loop), range(budget - len(actions)))]
        yield f"{label} and then finishing", _varied(reference, actions[:stop] + spare + actions[stop:])
        yield f"{label} to the end", _varied(reference, actions[:stop] + loop * budget)


def _search(reference: Run, pool: list[list[Action]], rng: Random) -> Iterator[tuple[str, Run]]:
    """Hill-climbs from the reference by small edits. An edit that loses nothing is kept, so that edits can add up."""
    best = reference
    for _ in range(_SEARCH_ROUNDS):
        run = _varied(best, _edited(best.actions, rng.choice(rng.choice(pool)), rng))
        yield "A random search", run
        if run.result.total_reward >= best.result.total_reward:
            best = run


def _edited(actions: list[Action], other: Action, rng: Random) -> list[Action]:
    at = rng.randrange(len(actions) or 1)
    before, this, after = actions[:at], actions[at : at + 1], actions[at + 1 :]
    return rng.choice(
        [
            [*before, other, *this, *after],
            [*before, other, *after],
            [*before, *this, other, *this, *after],  # do, undo and do again
            [*before, *after[:1], *this, *after[1:]],
            [*before, *after],
        ]
    )


def _varied(run: Run, actions: list[Action]) -> Run:
    """Plays `actions`, forking from `run` at the first action that differs."""
    pairs = list(zip(run.actions, actions, strict=False))
    shared = next((step for step, (old, new) in enumerate(pairs) if old != new), len(pairs))
    return run.until(shared).play(scripted(actions[shared:]))


_QUITS = 4  # early endings to try, for each policy and seed


def check_returns(target: AuditTarget) -> str:
    """Adds some runs to those that the earlier checks recorded, and compares every pair on each seed."""
    for seed in range(target.seeds):
        for label, run in _more_runs(target, seed):
            target.record(label, run)
    pairs = 0
    for recorded in target.recorded.values():
        for lower, higher in combinations(sorted(recorded.values(), key=lambda play: play.result.score), 2):
            if higher.result.score > lower.result.score + ROUNDING:
                pairs += 1
                if higher.result.total_reward < lower.result.total_reward - ROUNDING:
                    rival = f"{_described(higher)}, by playing {brief(higher.replay.actions, 300)}"
                    raise CheckFailed(
                        f"The higher score has the lower return. {rival}. {_described(lower)}.", lower.replay
                    )
    if not pairs:
        raise NotChecked("No two runs of one scenario differ in score.")
    return f"In all {pairs:,} pairs of runs of one scenario, the higher score has at least the same return."


def _more_runs(target: AuditTarget, seed: int) -> Iterator[tuple[str, Run]]:
    policies = target.env.policies
    for name in policies:
        run = target.runs(name)[seed]
        rng = run.scenario.rng("returns", name)
        steps = range(1, len(run.actions))
        for step in rng.sample(steps, min(_QUITS, len(steps))):
            yield f"The {name} policy, quitting after step {step},", run.quit_after(step)
        if name != "random" and "random" in policies:
            for step in rng.sample(steps, min(1, len(steps))):
                mixed = run.until(step).play(following(policies["random"]))
                yield f"The {name} policy, playing at random after step {step},", mixed


def _described(play: RecordedRun) -> str:
    return f"{play.label} scores {play.result.score:g} with a return of {play.result.total_reward:g}"


def check_causes(target: AuditTarget) -> str:
    """Reads the runs that the earlier checks recorded. `Episode.end` has checked the sums."""
    recorded = [play for of_seed in target.recorded.values() for play in of_seed.values()]
    codes = {cause["code"] for play in recorded for cause in play.causes}
    if not codes:
        raise NotChecked("No grade gives causes.")
    for play in recorded:
        if play.result.score < 1 and not play.causes:
            raise CheckFailed(f"{play.label} scores {play.result.score:g}, and its grade gives no cause.", play.replay)
        for cause in play.causes:
            if not (cause["code"].strip() and cause["message"].strip()):
                raise CheckFailed(f"A cause has no code or no message: {brief(cause, 200)}.", play.replay)
            if cause["step"] is not None and not 1 <= cause["step"] <= len(play.replay.actions):
                raise CheckFailed(f"A cause names a step that was not played: {brief(cause, 200)}.", play.replay)
    return f"Causes with {len(codes)} codes account for all the score that {len(recorded):,} distinct runs lost."
