"""Checks that rewards agree with scores, that no play out-earns the reference, and that causes explain lost score."""

from collections.abc import Iterator
from itertools import combinations, cycle
from random import Random

from opsgym.audit.report import CheckFailed, NotChecked, brief
from opsgym.audit.rollouts import ROUNDING, Move, Run, following, scripted
from opsgym.audit.target import AuditTarget, Play

_SEARCH_ROUNDS = 12


def check_farming(subject: AuditTarget) -> str:
    if not subject.env.reference_is_best:
        raise NotChecked("The environment declares that its reference can be beaten.")
    tried = 0
    for seed, reference in enumerate(subject.runs("reference")):
        rng = reference.scenario.rng("farming")
        rivals = {f"The {name} policy": subject.runs(name)[seed] for name in subject.env.policies}
        for name, policy in subject.env.shortcuts().items():
            rivals[f"The shortcut '{name}'"] = reference.until(0).play(following(policy))
        pool = [run.moves for run in rivals.values() if run.moves] + [[None]]
        for way, run in (*rivals.items(), *_patterns(reference, rng), *_search(reference, pool, rng)):
            tried += 1
            subject.record(way, run)
            if excess := run.outcome.excess_over(reference.outcome, "the reference"):
                raise CheckFailed(f"{way} gets {excess}.", run.replay())
    return f"None of {tried:,} episodes out-earns the reference."


def _patterns(reference: Run, rng: Random) -> Iterator[tuple[str, Run]]:
    moves, budget = reference.moves, reference.last.env.max_steps
    for step in range(len(moves)):
        yield "Quitting early", reference.quit_after(step)
    yield "Playing each action twice", _varied(reference, [move for move in moves for _ in range(2)])
    for length in range(1, min(3, len(moves)) + 1):
        stop = rng.randint(length, len(moves))
        loop = moves[stop - length : stop]
        way = "Repeating an action" if length == 1 else f"Cycling {length} actions"
        spare = [move for move, _ in zip(cycle(loop), range(budget - len(moves)))]
        yield f"{way} and then finishing", _varied(reference, moves[:stop] + spare + moves[stop:])
        yield f"{way} to the end", _varied(reference, moves[:stop] + loop * budget)


def _search(reference: Run, pool: list[list[Move]], rng: Random) -> Iterator[tuple[str, Run]]:
    """Climbs from the reference by small edits. It keeps one that loses nothing, so that edits can add up."""
    best = reference
    for _ in range(_SEARCH_ROUNDS):
        run = _varied(best, _edited(best.moves, rng.choice(rng.choice(pool)), rng))
        yield "A random search", run
        if run.outcome.total_reward >= best.outcome.total_reward:
            best = run


def _edited(moves: list[Move], foreign: Move, rng: Random) -> list[Move]:
    at = rng.randrange(len(moves) or 1)
    before, this, after = moves[:at], moves[at : at + 1], moves[at + 1 :]
    return rng.choice(
        [
            [*before, foreign, *this, *after],
            [*before, foreign, *after],
            [*before, *this, foreign, *this, *after],  # do, undo and do again
            [*before, *after[:1], *this, *after[1:]],
            [*before, *after],
        ]
    )


def _varied(run: Run, moves: list[Move]) -> Run:
    """Plays `moves`, forking from `run` where they part from it."""
    pairs = list(zip(run.moves, moves, strict=False))
    shared = next((step for step, (old, new) in enumerate(pairs) if old != new), len(pairs))
    return run.until(shared).play(scripted(moves[shared:]))


_QUITS = 4  # of each policy on each seed


def check_returns(subject: AuditTarget) -> str:
    """Adds some plays to those that the earlier checks recorded, and compares every pair on each seed."""
    for seed in range(subject.seeds):
        for way, run in _further_plays(subject, seed):
            subject.record(way, run)
    pairs = 0
    for plays in subject.plays.values():
        for lower, higher in combinations(sorted(plays.values(), key=lambda play: play.outcome.score), 2):
            if higher.outcome.score > lower.outcome.score + ROUNDING:
                pairs += 1
                if higher.outcome.total_reward < lower.outcome.total_reward - ROUNDING:
                    rival = f"{_described(higher)}, by playing {brief(higher.replay.actions, 300)}"
                    raise CheckFailed(
                        f"The higher score has the lower return. {rival}. {_described(lower)}.", lower.replay
                    )
    if not pairs:
        raise NotChecked("No two plays of one scenario differ in score.")
    return f"In none of {pairs:,} pairs of plays of one scenario has the higher score the lower return."


def _further_plays(subject: AuditTarget, seed: int) -> Iterator[tuple[str, Run]]:
    policies = subject.env.policies
    for name in policies:
        run = subject.runs(name)[seed]
        rng = run.scenario.rng("returns", name)
        for step in _some_steps(run, _QUITS, rng):
            yield f"The {name} policy, quitting after step {step},", run.quit_after(step)
        if name != "random" and "random" in policies:
            for step in _some_steps(run, 1, rng):
                mixed = run.until(step).play(following(policies["random"]))
                yield f"The {name} policy, playing at random after step {step},", mixed


def _some_steps(run: Run, count: int, rng: Random) -> list[int]:
    steps = range(1, len(run.moves))
    return rng.sample(steps, min(count, len(steps)))


def _described(play: Play) -> str:
    return f"{play.way} scores {play.outcome.score:g} with a return of {play.outcome.total_reward:g}"


def check_causes(subject: AuditTarget) -> str:
    """Reads the plays that the earlier checks recorded. `Episode.end` has checked the sums."""
    plays = [play for of_seed in subject.plays.values() for play in of_seed.values()]
    codes = {cause["code"] for play in plays for cause in play.causes}
    if not codes:
        raise NotChecked("No grade gives causes.")
    for play in plays:
        if play.outcome.score < 1 and not play.causes:
            raise CheckFailed(f"{play.way} scores {play.outcome.score:g}, and its grade gives no cause.", play.replay)
        for cause in play.causes:
            if not (cause["code"].strip() and cause["message"].strip()):
                raise CheckFailed(f"A cause has no code or no message: {brief(cause, 200)}.", play.replay)
            if cause["step"] is not None and not 1 <= cause["step"] <= len(play.replay.actions):
                raise CheckFailed(f"A cause names a step that was not played: {brief(cause, 200)}.", play.replay)
    return f"Causes with {len(codes)} codes account for all the score that {len(plays):,} unlike plays lost."
