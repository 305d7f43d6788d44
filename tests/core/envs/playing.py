"""Whole episodes of the test split, played as the audit plays them."""

from statistics import fmean

from opsgym import registry
from opsgym.audit.rollouts import Run, following

BUILT_IN = {name: registry.find(name) for name in ("desk", "logistics", "office", "spatial", "supply", "triage")}


def played(env, policy, seed):
    """`policy` is a policy, or the name of a built-in one or of a shortcut."""
    if isinstance(policy, str):
        policy = env.policies.get(policy) or env.shortcuts()[policy]
    return Run.start(env, seed).play(following(policy))


def scores(env, policy, seeds):
    return [played(env, policy, seed).result.score for seed in range(seeds)]


def mean_score(env, policy, seeds):
    return fmean(scores(env, policy, seeds))
