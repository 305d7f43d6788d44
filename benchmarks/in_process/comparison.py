"""Times today's code and the release's in turn, and prints their rates."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from opsgym import registry

RELEASE = "8c2596f"
RELEASED = (
    "logistics",
    "office",
    "spatial",
    "triage",
)  # supply's time is its planner's, which slow_grading.py measures
TARGETS = {("logistics", "all tasks"): 2, ("office", "the slowest task"): 5}

_ROOT = Path(__file__).parents[2]
_PACKAGES = ("core", "services")

Player = Callable[..., Any]
"""Calls a function of player.py, by name, in that player's process."""


def compare(names: Sequence[str], episodes: int, rounds: int, *, profiled: bool = False) -> None:
    with _release() as released, _player(_ROOT) as today, _player(released) as release:
        for name in names:
            print(f"{name:26}{'steps/s':>8}{RELEASE:>9}  ratio (range)")
            _compare_tasks(name, today, release, episodes, rounds, profiled=profiled)


def _compare_tasks(name: str, today: Player, release: Player, episodes: int, rounds: int, *, profiled: bool) -> None:
    tasks = list(registry.find(name).tasks)
    new, old = ({task: player("record", name, task, episodes) for task in tasks} for player in (today, release))
    runs = {"today": (today, new), "release": (release, old)} | ({"mixed": (today, old)} if name == "logistics" else {})
    seconds: list[dict[tuple[str, str], float]] = [
        {
            (run, task): player("seconds_to_play", name, task, own[task])
            for task in tasks
            for run, (player, own) in runs.items()
        }
        for _ in range(rounds)
    ]

    def rates(run: str, *tasks: str) -> list[float]:
        steps = sum(len(actions) for task in tasks for actions in runs[run][1][task])
        return [steps / sum(timed[run, task] for task in tasks) for timed in seconds]

    sides = ("today", "release")
    rows = {task: [rates(each, task) for each in sides] for task in tasks}
    rows["all tasks"] = [rates(each, *tasks) for each in sides]
    rows["the slowest task"] = [min((rates(each, task) for task in tasks), key=median) for each in sides]
    if "mixed" in runs:  # the release's reference tells the customer in free text, and today's in typed fields
        rows["the release's actions"] = [rates(each, *tasks) for each in ("mixed", "release")]
    for label, (ours, theirs) in rows.items():
        ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
        spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        target = f", for a target of {TARGETS[name, label]}" if (name, label) in TARGETS else ""
        print(f"  {label:24}{median(ours):8,.0f}{median(theirs):9,.0f}  {spread}{target}")
    if profiled:
        for function, share in today("profile", name, new):
            print(f"  {share:4.0%} {function}")


@contextmanager
def _release() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, *_PACKAGES], cwd=_ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield Path(folder)


@contextmanager
def _player(tree: Path) -> Iterator[Player]:
    command = [sys.executable, str(Path(__file__).with_name("player.py"))]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(str(tree / each) for each in _PACKAGES)}
    with subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def call(*request: Any) -> Any:
            assert process.stdin and process.stdout
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline() or sys.exit("A player stopped."))

        yield call
