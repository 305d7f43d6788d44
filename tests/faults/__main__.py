"""The long fault run, on one Redis, in local mode and on a cluster. It exits with 1 if anything was lost or doubled."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from random import Random

from tests.faults import checker, cluster_faults, faults, run
from tests.faults.scripts import make_scripts
from tests.support.deployment import Deployment
from tests.support.local import LocalServer
from tests.support.processes import forking
from tests.support.redis_servers import ClusterDeployment

# How many seeds of each task are played. Grading `supply` is slow, and takes a process of its own.
SEEDS = {"logistics": 60, "triage": 20, "office": 10, "spatial": 20, "supply": 1}


def _play(options):
    say = partial(print, flush=True)
    return {"seed": options.seed, "scripts": make_scripts(SEEDS), "race_chance": 0.05, "think_seconds": 0, "say": say}


def long_run(stack, options):
    began, groups = time.monotonic(), faults.plan(Random(options.seed), options.faults)
    ledger = run.play_through(stack, stack.key, groups, steps=options.steps, pairs=16, **_play(options))
    findings = [checker.Finding("left in Redis", each) for each in run.settle(stack, stack.key, ledger)]
    run.ask_again_after_a_rollback(stack, stack.key, ledger)
    findings += checker.check(ledger, checker.stored_episodes(stack, ledger))
    return report("Deployed", began, options, ledger, findings)


def long_cluster_run(stack, options):
    """Half of the deployed run's faults and steps, since each fault of a cluster takes longer."""
    began, groups = time.monotonic(), faults.plan(Random(options.seed), options.faults // 2, cluster_faults.EVERY)
    ledger = run.play_through_on_cluster(stack, stack.key, groups, steps=options.steps // 2, pairs=16, **_play(options))
    findings = [checker.Finding("left in Redis", each) for each in run.settle(stack, stack.key, ledger)]
    findings += checker.check(ledger, checker.stored_episodes(stack, ledger))
    return report("Cluster", began, options, ledger, findings)


def long_local_run(stack, options):
    """A fifth of the deployed run, since one process does all the work."""
    began, rng, folder = time.monotonic(), Random(options.seed), stack.folder
    kinds = ("kill", "kill", "pause", "restart", "fill the disk of")
    groups = [[faults.Fault(kind, "server", rng.choice((0, 1, 3)))] for kind in kinds * max(1, options.faults // 25)]
    rng.shuffle(groups)
    server = LocalServer(folder).start().wait_ready()
    try:
        ledger = run.play_through_locally(server, groups, steps=options.steps // 5, pairs=8, **_play(options))
        run.settle_locally(server, ledger)
    finally:
        server.stop()
    return report("Local", began, options, ledger, checker.check(ledger, checker.locally_stored_episodes(folder)))


def report(mode, began, options, ledger, findings):
    trials = sum(each["counts"]["total"] for each in ledger.evaluations.values())
    totals = ledger.counts | Counter(episodes=len(ledger.episodes), trials=trials)
    heading = f"{mode}, seed {options.seed}, {time.monotonic() - began:.0f} s:"
    print(heading, ", ".join(f"{count:,} {name}" for name, count in totals.items()))
    for finding in findings[:50]:
        print(f"{finding.kind}: {finding.detail}")
    print(dict(Counter(each.kind for each in findings)) or "Nothing was lost or doubled.")
    return not findings


def run_on(stack, options, *runs):
    passed = False
    try:
        stack.up()
        results = [each(stack, options) for each in runs]
        passed = all(results)
    finally:
        if not passed:
            kept = tempfile.mkdtemp(prefix="opsgym-faults-")
            for log in stack.folder.glob("*.log"):
                shutil.copy(log, kept)
            print(f"The processes' logs are in {kept}")
        stack.down()
    return passed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=100_000, help="the least that the clients play")
    parser.add_argument("--faults", type=int, default=50, help="the least, rounded up to whole rounds")
    parser.add_argument("--only", choices=("single", "cluster"), help="single is one Redis, and then local mode")
    options, passed = parser.parse_args(), True
    settings = {"OPSGYM_LEASE_SECONDS": 6, "OPSGYM_DRAIN_SECONDS": 3}
    if options.only != "cluster":
        passed &= run_on(Deployment({}, settings), options, long_run, long_local_run)
    if options.only != "single":
        passed &= run_on(ClusterDeployment({}, settings, replicas=2, node_timeout=3), options, long_cluster_run)
    return 0 if passed else 1


if __name__ == "__main__":
    with forking():
        sys.exit(main())
