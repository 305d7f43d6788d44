import hashlib
import json
from pathlib import Path

import pytest

from tests.core.envs.playing import BUILT_IN, played

GOLDEN = {path.stem: json.loads(path.read_text()) for path in Path(__file__).with_name("golden").iterdir()}


def digests(kind):
    """For each task, of all that its policies do and get back, in each way of playing it."""
    found = {}
    for task in kind.tasks:
        envs = [kind(task, options=options) for options in kind.presets.values() or [None]]
        seeds = range(1 if kind.slow_grade else 20)
        runs = [played(env, policy, seed) for env in envs for policy in kind.policies for seed in seeds]
        seen = [
            [run.moves, run.infos, [each.observe() for each in run.episodes], run.last.progress.grade] for run in runs
        ]
        found[task] = hashlib.sha256(json.dumps(seen).encode()).hexdigest()[:16]
    return found


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_rules_have_not_changed_without_the_version(name):
    """If this fails, raise the environment's `version` and put the new digests under it, in golden/."""
    assert digests(BUILT_IN[name]) == GOLDEN[name].get(str(BUILT_IN[name].version))
