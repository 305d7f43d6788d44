"""Plays episodes for the benchmark. It uses only public names, so it runs on a release's code as well as on today's.

Each line of its input names a function of this module with its arguments, and each line of its output is the result.
"""

import json
import signal
import sys
import time
import traceback
from collections import Counter
from importlib.metadata import entry_points
from random import Random
from types import FrameType
from typing import Any

import opsgym

Scripts = list[list[Any]]
"""The actions of each episode, by seed."""


def record(name: str, task: str, episodes: int) -> Scripts:
    definition = entry_points(group="opsgym.environments")[name].load()
    env, reference, scripts = opsgym.make(name, task, split="test"), definition.policies["reference"], []
    for seed in range(episodes):
        observation, done, actions = env.reset(seed), False, []
        while not done:
            if isinstance(reference, opsgym.Privileged):
                action = reference.act(definition.state_type.model_validate(env.state()["state"]), Random(seed))
            else:
                action = reference(observation, Random(seed))
            actions.append(action)
            observation, _, done, _ = env.step(action)
        if not env.end()["success"]:
            raise SystemExit(f"The reference does not solve seed {seed} of {name} {task}.")
        scripts.append(actions)
    return scripts


def seconds_to_play(name: str, task: str, scripts: Scripts) -> float:
    env, started = opsgym.make(name, task, split="test"), time.process_time()
    for seed, actions in enumerate(scripts):
        env.reset(seed)
        for action in actions:
            env.step(action)
    seconds = time.process_time() - started
    if not env.end()["success"]:
        raise SystemExit(f"The recorded actions do not solve {name} {task}.")
    return seconds


def profile(name: str, scripts: dict[str, Scripts], samples: int = 2000) -> list[tuple[str, float]]:
    """Each function's share of the time. It samples the stack, since tracing would overstate the many small calls."""
    stacks: list[set[str]] = []

    def sample(number: int, frame: FrameType | None) -> None:
        frames = (each for each, _ in traceback.walk_stack(frame))
        stacks.append({f"{each.f_globals.get('__name__')}.{each.f_code.co_qualname}" for each in frames})

    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.002, 0.002)
    while len(stacks) < samples:
        for task, own in scripts.items():
            seconds_to_play(name, task, own)
    signal.setitimer(signal.ITIMER_PROF, 0)
    inside = Counter(name for stack in stacks for name in stack if not name.startswith("__main__"))
    return [(function, count / len(stacks)) for function, count in inside.most_common(40)]


if __name__ == "__main__":
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        print(json.dumps(globals()[function](*arguments)), flush=True)
