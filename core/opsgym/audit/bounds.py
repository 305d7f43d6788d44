"""The two ends of the scale: the reference solves every scenario, and doing nothing earns nothing."""

from opsgym.audit.findings import Breach
from opsgym.audit.play import Run, scripted, summarise
from opsgym.audit.subject import Subject

REFERENCE_FLOOR = 0.95
NOOP_CEILING = 0.05


def check_reference(subject: Subject) -> str:
    runs = subject.runs("reference")
    if lost := [run for run in runs if not run.outcome.success]:
        raise Breach(f"The reference does not succeed on {len(lost)} of {len(runs)} seeds.", lost[0].replay())
    mean = summarise("reference", [run.outcome for run in runs]).score
    if mean < REFERENCE_FLOOR:
        worst = min(runs, key=lambda run: run.outcome.score)
        raise Breach(f"The reference's mean score is {mean:.4f}, under {REFERENCE_FLOOR}.", worst.replay())
    return f"It succeeds on every seed, with a mean score of {mean:.3f}."


def check_noop(subject: Subject) -> str:
    env = subject.env
    ways = {"The noop policy": subject.runs("noop")} if "noop" in env.policies else {}
    for way, moves in (("Ending at once", []), ("Sending only unparsable turns", [None] * env.max_steps)):
        ways[way] = [Run.start(env, seed).play(scripted(moves)) for seed in range(subject.seeds)]
    for way, runs in ways.items():
        for run in runs:
            subject.record(way, run)
            if run.outcome.success:
                raise Breach(f"{way} succeeds.", run.replay())
            if run.outcome.score > NOOP_CEILING:
                raise Breach(f"{way} scores {run.outcome.score:.3f}, over {NOOP_CEILING}.", run.replay())
    highest = max(run.outcome.score for runs in ways.values() for run in runs)
    return f"Doing nothing never succeeds, and scores at most {highest:.3f}."
