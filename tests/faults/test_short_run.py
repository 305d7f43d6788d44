from random import Random

from tests.faults import checker, faults, run
from tests.faults.faults import Fault

GROUPS = [
    [Fault("kill", "second gateway")],
    [Fault("kill", "postgres"), Fault("kill", "worker")],
    [Fault("fill", "redis")],
    [Fault("pause", "gateway")],
    [Fault("kill", "redis"), Fault("restart", "crm")],
    [Fault("pause", "postgres")],
]


def test_nothing_is_lost_or_doubled_while_things_die(stack, key, pieces):
    ledger = run.play_through(stack, key, GROUPS, steps=500, pairs=4, seed=0, pieces=pieces, mischief=0.1, think=0.06)
    assert run.settle(stack, key, ledger) == set()
    assert checker.check(ledger, checker.stored_episodes(stack, ledger)) == []
    assert ledger.evaluations and all(ledger.counts[each] for each in ("retries", "races", "resumes", "forks"))


def test_a_seed_fixes_a_plan_that_has_every_fault_on_every_part():
    for seed in range(20):
        groups = faults.plan(Random(seed), 50)
        assert groups == faults.plan(Random(seed), 50)
        assert all(len({fault.part for fault in group}) == len(group) for group in groups)
        planned = [fault[:2] for group in groups for fault in group]
        assert len(planned) >= 50 and len(set(planned)) == 3 * len(faults.PARTS) + 1


def test_redis_is_shipped_so_that_it_answers_no_write_that_it_could_lose(stack):
    """With `everysec`, the run above would fail only if its kill happened to meet a sync."""
    wanted = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
    assert stack.redis().config_get(*wanted) == wanted
