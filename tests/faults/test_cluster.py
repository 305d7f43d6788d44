"""A deployment on a real Redis Cluster of three primaries, each with a replica. Its tests share one cluster."""

import asyncio
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from opsgym import InvalidInput
from opsgym.settings import Settings
from opsgym_cli.server.redis_checks import check_redis
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.shards import cluster_shards, shard_index
from tests.faults import checker, cluster_faults, run
from tests.faults.clients import BatchClient, RestClient
from tests.faults.faults import Fault
from tests.support.api import TELL, TRACK, Api, ok, problem
from tests.support.processes import wait_for
from tests.support.redis_servers import ClusterDeployment
from tests.support.sockets import Host

pytestmark = pytest.mark.slow

START = {"env": "logistics", "task": "order_tracking", "seed": 0}
SHARDS = cluster_shards()


@pytest.fixture(scope="module")
def stack():
    quick = {"OPSGYM_LEASE_SECONDS": 4, "OPSGYM_DRAIN_SECONDS": 0}
    with ClusterDeployment({}, quick, replicas=1, node_timeout=1) as deployment:
        yield deployment


def shard_of(episode):
    return SHARDS[shard_index(episode, len(SHARDS))]


def check(url, name="redis_url"):
    return check_redis(Settings(**{name: url}), name)


def test_the_start_up_check_covers_every_node_and_names_the_right_url(stack):
    cluster = stack.cluster
    assert check(cluster.url) == []
    for node in cluster.nodes:
        node.client.config_set("maxmemory-policy", "allkeys-lru")
        with pytest.raises(InvalidInput, match=f"{node.address}.*allkeys-lru"):
            check(cluster.url)
        node.client.config_set("maxmemory-policy", "noeviction")
    assert len(check(f"{cluster.url}&min_acks=2")) == len(check(f"{cluster.url}&max_acks=0")) == 3

    plain = cluster.url.replace("+cluster", "").partition("?")[0]
    with pytest.raises(InvalidInput, match=r"redis\+cluster://"):
        check(plain)
    with pytest.raises(InvalidInput, match="cluster"):
        check(plain, "broker_url")


def test_a_project_gets_exactly_its_limit_of_episodes_from_all_gateways_and_shards(stack):
    key, limit = stack.new_key("--project", "limited")["key"], {"OPSGYM_MAX_LIVE_EPISODES": 50}

    def start(url, names):
        with Api(url.replace("://", f"://:{key}@")) as api:
            return ok(api.post("/v1/starts", json={"items": [START | {"idempotency_key": each} for each in names]}))[
                "items"
            ]

    def race(round_name):
        with ThreadPoolExecutor(2) as threads:
            names = ([f"{round_name} {side} {number}" for number in range(40)] for side in "ab")
            items = [item for batch in threads.map(start, (one.url, two.url), names) for item in batch]
        assert {item["code"] for item in items if "id" not in item} == {"too_many_episodes"}
        return [item["id"] for item in items if "id" in item]

    with run.another(stack, "gateway", **limit) as one, run.another(stack, "gateway", **limit) as two:
        started = race("first")
        assert len(started) == 50 and len({stack.cluster.owner(shard_of(each).live) for each in started}) == 3
        assert race("first") == started  # a retry is answered even at the limit
        with Api(one.url.replace("://", f"://:{key}@")) as api:
            for episode in started[:7]:
                ok(api.post(f"/v1/episodes/{episode}/end"))
            problem(api.post(f"/v1/episodes/{started[-1]}/forks", json={"count": 8}), 429, "too_many_episodes")
            ok(api.post(f"/v1/episodes/{started[-1]}/forks", json={"count": 3}))
        assert len(race("second")) == 4


def test_sessions_labels_and_metrics_work_across_shards(stack):
    Host(stack.url)
    with Api(stack.url) as api, Api(stack.monitored(stack.url)) as monitor:
        for label in "abc":
            ok(api.post("/envs/logistics/reset", json={"episode_id": label}))
            assert ok(api.get("/envs/logistics/state", params={"episode_id": label}))["step_count"] == 0
        live = sum(stack.cluster.owner(each.live).client.zcard(each.live) for each in SHARDS)
        assert f"opsgym_live_episodes {live}.0" in monitor.get("/metrics").text


def test_concurrent_commands_share_one_round_trip_to_each_primary(stack):
    async def waits():
        redis = Connection(stack.cluster.url)
        await asyncio.gather(*(redis.run("GET", f"opsgym:test:{number}") for number in range(30)))
        with stack.cluster.primaries()[0].client.monitor() as monitor:
            await asyncio.gather(*(redis.run("GET", f"opsgym:test:{number}") for number in range(200)))
            stack.cluster.primaries()[0].run("ECHO", "over")
            lines = list(_until_echo(monitor))
        await redis.close()
        [port] = {each["client_port"] for each in lines if "opsgym:test" in each["command"]}
        return Counter(each["command"].split()[0] for each in lines if each["client_port"] == port)

    sent = asyncio.run(waits())
    assert sent["GET"] > 40 and sent["WAIT"] == 1


def _until_echo(monitor):
    while (line := monitor.next_command())["command"] != "ECHO over":
        yield line


def test_a_step_waits_while_its_shard_is_half_moved_and_other_shards_do_not(stack):
    cluster = stack.cluster
    with Api(stack.url) as api, ThreadPoolExecutor(1) as thread:
        episode = api.start()
        shard = shard_of(episode)
        other = wait_for(lambda: shard_of(each := api.start()) is not shard and each, "another shard")
        source = cluster.owner(shard.live)
        target = next(each for each in cluster.primaries() if each is not source)
        slot = source.run("CLUSTER", "KEYSLOT", shard.live)
        target.run("CLUSTER", "SETSLOT", slot, "IMPORTING", source.run("CLUSTER", "MYID"))
        source.run("CLUSTER", "SETSLOT", slot, "MIGRATING", target.run("CLUSTER", "MYID"))
        source.client.migrate("127.0.0.1", target.port, shard.episode(episode), 0, 5000, auth=cluster.password)

        stepping = thread.submit(api.step, episode, TRACK, 1)
        assert ok(api.step(other, TRACK, 1))["step"] == 1 and not stepping.done()
        source.client.migrate(
            "127.0.0.1", target.port, source.run("KEYS", f"{shard.prefix}*"), 0, 5000, auth=cluster.password
        )
        for node in (target, source):
            node.run("CLUSTER", "SETSLOT", slot, "NODE", target.run("CLUSTER", "MYID"))
        assert ok(stepping.result())["step"] == 1 and ok(api.step(episode, TELL, 2))["done"]
        api.wait_stored(episode)
    cluster.wait_healthy()
    assert cluster.owner(shard.live) is target


def test_a_primary_with_no_replica_answers_nothing_and_holds_back_no_other(stack):
    cluster = stack.cluster
    with Api(stack.url) as api:
        episodes = [each["id"] for each in ok(api.post("/v1/starts", json={"items": [START] * 40}))["items"]]
        by_primary = {cluster.owner(shard_of(each).live): each for each in episodes}
        # Archiving begins with a read of this key, so its primary is left alone.
        by_primary.pop(cluster.owner("opsgym:history"))
        (primary, stuck), (_, free) = by_primary.items()
        [replica] = cluster.replicas_of(primary)
        replica.stop(signal.SIGKILL)
        problem(api.step(stuck, TRACK, 1), 503, "redis_unavailable")
        assert primary.address in problem(api.get("/ready"), 503, "not_ready")["detail"]
        ok(api.post(f"/v1/episodes/{free}/end"))
        wait_for(lambda: stack.sql("SELECT 1 FROM episodes WHERE id = %s", free), "the archiver")
        stack.restore()
        assert ok(api.step(stuck, TRACK, 1))["step"] == 1


def test_nothing_is_lost_or_doubled_through_a_resharding_and_failovers(stack, scripts):
    kinds = ("reshard", "cut off and replace a primary of", "demote a primary of")
    groups = [[Fault(kind, "the cluster", 1)] for kind in kinds]
    key, before = stack.new_key("--project", "faults")["key"], [stack.cluster.owner(each.live) for each in SHARDS]
    options = {"seed": 0, "scripts": scripts, "race_chance": 0.1, "think_seconds": 0.06}
    ledger = run.play_through_on_cluster(stack, key, groups, steps=400, pairs=3, **options)
    assert run.settle(stack, key, ledger) == set()
    assert checker.check(ledger, checker.stored_episodes(stack, ledger)) == []
    assert ledger.evaluations and all(ledger.counts[each] for each in ("retries", "races", "batches", "forks"))
    assert before != [stack.cluster.owner(each.live) for each in SHARDS]


def test_the_same_failover_loses_steps_when_no_replica_must_acknowledge(stack, scripts):
    def fail_over(ledger):
        wait_for(lambda: ledger.counts["steps"] > 20, "some steps")
        with cluster_faults.cut_off_and_replace_primary(stack, stack.cluster):
            before = ledger.counts["steps"]
            wait_for(lambda: ledger.counts["steps"] > before + 60, "steps that no replica has")

    key, options = stack.new_key("--project", "careless")["key"], {"race_chance": 0, "think_seconds": 0.02}
    with run.another(stack, "gateway", OPSGYM_REDIS_URL=f"{stack.cluster.url}&max_acks=0") as gateway:
        ledger = run.play(
            [gateway.url], key, [RestClient, *[BatchClient] * 3], fail_over, seed=0, scripts=scripts, **options
        )
    run.settle(stack, key, ledger)
    assert "lost step" in {each.kind for each in checker.check(ledger, checker.stored_episodes(stack, ledger))}
