from random import Random

import pytest

from tests.faults import checker, faults, run
from tests.faults.faults import Fault

pytestmark = pytest.mark.slow

GROUPS = [
    [Fault("kill", "second gateway")],
    [Fault("kill", "postgres"), Fault("kill", "worker")],
    [Fault("fill", "redis")],
    [Fault("pause", "gateway")],
    [Fault("kill", "redis"), Fault("restart", "crm")],
    [Fault("pause", "postgres")],
    [Fault("fail over", "postgres", 1)],
    [Fault("fill the disk of", "postgres", 1), Fault("fill the disk of", "redis")],
]


def test_nothing_is_lost_or_doubled_during_faults_of_a_deployment(stack, key, scripts):
    ledger = run.play_through(
        stack, key, GROUPS, steps=700, pairs=4, seed=0, scripts=scripts, race_chance=0.1, think_seconds=0.06
    )
    assert run.settle(stack, key, ledger) == set()
    run.ask_again_after_a_rollback(stack, key, ledger)
    assert checker.check(ledger, checker.stored_episodes(stack, ledger)) == []
    assert ledger.evaluations
    assert all(ledger.counts[each] for each in ("retries", "races", "batches", "resumes", "forks", "revived episodes"))


def test_nothing_is_lost_or_doubled_during_faults_of_a_local_server(serve, tmp_path, scripts):
    server, groups = serve(), [[Fault(kind, "server")] for kind in ("kill", "fill the disk of", "restart", "kill")]
    options = {"steps": 300, "pairs": 3, "seed": 0, "scripts": scripts, "race_chance": 0.1, "think_seconds": 0.02}
    ledger = run.play_through_locally(server, groups, **options)
    run.settle_locally(server, ledger)
    assert checker.check(ledger, checker.locally_stored_episodes(tmp_path)) == []
    assert ledger.evaluations and all(ledger.counts[each] for each in ("retries", "races", "batches", "resumes"))


def test_a_seed_fixes_a_plan_that_has_every_fault_on_every_part():
    for seed in range(20):
        groups = faults.plan(Random(seed), 50)
        assert groups == faults.plan(Random(seed), 50)
        assert all(len({fault.part for fault in group}) == len(group) for group in groups)
        planned = [fault[:2] for group in groups for fault in group]
        assert len(planned) >= 50 and len(set(planned)) == 3 * len(faults.PARTS) + 4


def test_the_compose_file_has_redis_sync_every_write_and_evict_nothing(stack):
    """With `everysec`, the run above would fail only if its kill happened to meet a sync."""
    wanted = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
    assert stack.redis().config_get(*wanted) == wanted
