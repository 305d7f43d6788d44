"""Whole episodes of the test split, played as the audit plays them."""

import json
from pathlib import Path
from statistics import fmean

from opsgym import registry
from opsgym.audit.rollouts import Run, following
from opsgym.episode import Episode
from opsgym.types import Progress

BUILT_IN = {name: registry.find(name) for name in ("desk", "logistics", "office", "spatial", "supply", "triage")}


def played(env, policy, seed):
    """`policy` is a policy, or the name of a built-in one or of a shortcut."""
    if isinstance(policy, str):
        policy = env.policies.get(policy) or env.shortcuts()[policy]
    return Run.start(env, seed).play(following(policy))


def start_of(sample):
    """The episode that a sample note was written for. Its ticket queue is read from a file, and not drawn again."""
    env = BUILT_IN[sample["env"]](sample["task"])
    if env.task != "support_escalation":
        return Episode.start(env, sample["split"], sample["seed"])
    queues = map(json.loads, Path(__file__).with_name("sampled_queues.jsonl").read_text("utf-8").splitlines())
    [work] = [each["work"] for each in queues if (each["split"], each["seed"]) == (sample["split"], sample["seed"])]
    return Episode(env, env.state_type(work=work), Progress())


def scores(env, policy, seeds):
    return [played(env, policy, seed).result.score for seed in range(seeds)]


def mean_score(env, policy, seeds):
    return fmean(scores(env, policy, seeds))
