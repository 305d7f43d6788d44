"""No play earns a higher return or score than the reference does on the same seed."""

from collections.abc import Iterator
from itertools import cycle
from random import Random

from opsgym.audit.findings import Breach, NotChecked
from opsgym.audit.play import Move, Run, following, scripted
from opsgym.audit.subject import Subject

_SEARCH_ROUNDS = 12


def check_farming(subject: Subject) -> str:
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
                raise Breach(f"{way} gets {excess}.", run.replay())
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
