"""On one scenario, a higher score never comes with a lower sum of rewards."""

from collections.abc import Iterator
from itertools import combinations
from random import Random

from opsgym.audit.findings import Breach, NotChecked, brief
from opsgym.audit.play import ROUNDING, Run, following
from opsgym.audit.subject import Play, Subject

_QUITS = 4  # of each policy on each seed


def check_returns(subject: Subject) -> str:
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
                    raise Breach(f"The higher score has the lower return. {rival}. {_described(lower)}.", lower.replay)
    if not pairs:
        raise NotChecked("No two plays of one scenario differ in score.")
    return f"In none of {pairs:,} pairs of plays of one scenario has the higher score the lower return."


def _further_plays(subject: Subject, seed: int) -> Iterator[tuple[str, Run]]:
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
