"""The faults of a Redis Cluster. Each breaks the cluster, repairs it, and waits until it is healthy again."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from tests.faults import faults
from tests.support.processes import wait_for

_RESHARDED_SLOTS = 512  # about two shards
_turns = itertools.count()


def _next_primary(cluster):
    return cluster.primaries()[next(_turns) % 3]


def _wait_for_promotion(replicas):
    wait_for(lambda: any(each.is_primary() for each in replicas), "a replica to take over", pause=0.1)


def _on_one_node(fault, *, of_replica):
    @contextmanager
    def inject(stack, cluster):
        primary = _next_primary(cluster)
        with fault(stack, cluster.replicas_of(primary)[0] if of_replica else primary):
            yield
        cluster.wait_healthy()

    return inject


@contextmanager
def replace_primary(stack, cluster):
    """A primary is killed, and starts again only after a replica has taken over."""
    replicas = cluster.replicas_of(primary := _next_primary(cluster))
    with faults.kill(stack, primary):
        _wait_for_promotion(replicas)
        yield
    cluster.wait_healthy()


@contextmanager
def cut_off_and_replace_primary(stack, cluster):
    """A primary goes on serving without its replicas, and then dies. What it wrote meanwhile is gone."""
    replicas = cluster.replicas_of(primary := _next_primary(cluster))
    with ExitStack() as dead:
        with ExitStack() as paused:
            for replica in replicas:
                paused.enter_context(faults.pause(stack, replica))
            primary.run("CLIENT", "KILL", "TYPE", "replica")  # or their sockets would keep the writes for them
            yield
            dead.enter_context(faults.kill(stack, primary))
        _wait_for_promotion(replicas)
    cluster.wait_healthy()


@contextmanager
def demote_primary(stack, cluster):
    """A planned failover."""
    replica = cluster.replicas_of(_next_primary(cluster))[-1]
    replica.run("CLUSTER", "FAILOVER")
    yield
    _wait_for_promotion([replica])
    cluster.wait_healthy()


@contextmanager
def reshard(stack, cluster):
    """Slots move from the primary with the most keys to the one with the fewest."""
    target, _, source = sorted(cluster.primaries(), key=lambda each: each.client.dbsize())
    ends = ["--cluster-from", source.run("CLUSTER", "MYID"), "--cluster-to", target.run("CLUSTER", "MYID")]
    with ThreadPoolExecutor(1) as thread:
        moving = thread.submit(cluster.cli, "reshard", source.address, *ends, "--cluster-slots", _RESHARDED_SLOTS)
        yield
        moving.result()
    cluster.wait_healthy()


KINDS = {
    "kill a primary of": _on_one_node(faults.kill, of_replica=False),
    "pause a primary of": _on_one_node(faults.pause, of_replica=False),
    "kill a replica of": _on_one_node(faults.kill, of_replica=True),
    "pause a replica of": _on_one_node(faults.pause, of_replica=True),
    "replace a primary of": replace_primary,
    "cut off and replace a primary of": cut_off_and_replace_primary,
    "demote a primary of": demote_primary,
    "reshard": reshard,
}
# What a long run draws from. The other processes fail too, and sometimes while the cluster does.
EVERY = [(kind, "the cluster") for kind in KINDS] * 2 + [
    (kind, part) for kind in ("kill", "pause") for part in ("gateway", "second gateway", "worker", "postgres")
]
