"""Steps a second through `opsgym.make`, resets included: python benchmarks/in_process.py [ENV ...] [--profile]

The reference's actions are recorded first, so no policy is timed. The clock is CPU time, and the best round counts,
since other work on the machine only ever slows a round down.
"""

import argparse
import platform
import signal
import time
import traceback
from collections import Counter
from types import FrameType

import opsgym
from opsgym import registry
from opsgym.audit.rollouts import Action, Run, following

TARGETS = {"logistics": 20_000, "spatial": 10_000}
SOLVED = {("desk", "dispatch"), ("desk", "shift")}  # Their time is the solver's, which desk_solver.py measures.


def record(name: str, task: str, seeds: range) -> dict[int, list[Action]]:
    env = registry.find(name)(task)
    reference = following(env.policies["reference"])
    return {seed: Run.start(env, seed).play(reference).actions for seed in seeds}


def seconds_to_play(env: opsgym.Env, scripts: dict[int, list[Action]]) -> float:
    started = time.process_time()
    for seed, actions in scripts.items():
        env.reset(seed=seed)
        for action in actions:
            env.step(action)
    return time.process_time() - started


def profile(recordings: list[tuple[opsgym.Env, dict[int, list[Action]]]], samples: int = 2000) -> None:
    """Samples the stack, since a tracing profiler would overstate the many small calls."""
    stacks: list[set[str]] = []

    def sample(number: int, frame: FrameType | None) -> None:
        frames = (each for each, _ in traceback.walk_stack(frame))
        stacks.append({f"{each.f_globals.get('__name__')}.{each.f_code.co_qualname}" for each in frames})

    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.002, 0.002)
    while len(stacks) < samples:
        for env, scripts in recordings:
            seconds_to_play(env, scripts)
    signal.setitimer(signal.ITIMER_PROF, 0)
    inside = Counter(name for stack in stacks for name in stack if not name.startswith("__main__"))
    for name, count in inside.most_common(40):
        print(f"  {count / len(stacks):4.0%} {name}")


def measure(name: str, episodes: int, rounds: int, *, profiled: bool) -> None:
    all_steps, all_seconds, recordings = 0, 0.0, []
    for task in registry.find(name).tasks:
        if (name, task) in SOLVED:
            continue
        env, scripts = opsgym.make(name, task, split="test"), record(name, task, range(episodes))
        seconds = min(seconds_to_play(env, scripts) for _ in range(rounds))
        if not env.end()["success"]:
            raise SystemExit(f"The recorded actions do not solve {name} {task}.")
        recordings.append((env, scripts))
        steps = sum(map(len, scripts.values()))
        print(f"  {task:24}{steps / seconds:8,.0f} steps/s {steps / episodes:6.1f} steps an episode")
        all_steps, all_seconds = all_steps + steps, all_seconds + seconds
    target = f", for a target of {TARGETS[name]:,}" if name in TARGETS else ""
    print(f"  {'all tasks':24}{all_steps / all_seconds:8,.0f} steps/s{target}")
    if profiled:
        profile(recordings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", metavar="ENV", default=registry.names())
    parser.add_argument("--episodes", type=int, default=200, help="for each task")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--profile", action="store_true", help="also print where the time goes")
    arguments = parser.parse_args()
    print(f"Python {platform.python_version()} on {platform.machine()}")
    for name in arguments.envs:
        print(name)
        measure(name, arguments.episodes, arguments.rounds, profiled=arguments.profile)


if __name__ == "__main__":
    main()
