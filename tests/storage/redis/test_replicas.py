"""One Redis with a replica: no reply is given for data that a failover could still lose."""

import asyncio
import signal
from contextlib import ExitStack

import pytest

from opsgym.errors import Unavailable
from opsgym.settings import Settings
from opsgym_cli.server.redis_checks import check_redis
from opsgym_storage.redis import primary as primary_module
from opsgym_storage.redis.address import Address
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.primary import acks_needed
from tests.support.redis_servers import Node


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    primary = Node(folder, "--appendonly", "yes", "--appendfsync", "always")
    replica = Node(folder, "--replicaof", "127.0.0.1", str(primary.port))
    with ExitStack() as running:
        for node in (primary, replica):
            running.callback(node.start().kill)
            node.wait_ready()
        primary.wait_for_replicas(1)
        yield primary, replica


@pytest.mark.parametrize("value", [b"small", b"sent as a transaction" * 1000], ids=len)
def test_neither_a_write_nor_a_read_of_it_is_answered_until_the_replica_has_it(servers, monkeypatch, value):
    primary, replica = servers
    url, key = f"redis://{primary.address}", f"key{len(value)}"

    async def check():
        writer, reader, careless = Connection(url), Connection(url), Connection(f"{url}?max_acks=0")
        replica.child.send_signal(signal.SIGSTOP)
        try:
            with monkeypatch.context() as patch:
                patch.setattr(primary_module, "_WAIT_MILLISECONDS", 50)
                for attempt in (writer.run("SET", key, value), reader.run("GET", key), writer.run("SET", "later", 1)):
                    with pytest.raises(Unavailable, match="replica"):
                        await attempt
            assert await careless.run("MGET", key, "later") == [value, None]  # a known outage writes nothing more
            assert await writer.run("ZCARD", "none") == 0  # metrics go on
        finally:
            replica.child.send_signal(signal.SIGCONT)
        primary.wait_for_replicas(1)
        assert await reader.run("GET", key) == value
        await asyncio.gather(writer.close(), reader.close(), careless.close())

    asyncio.run(check())


def test_a_full_redis_with_a_replica_still_answers_reads_and_removals(servers):
    primary, _ = servers

    async def check():
        redis = Connection(f"redis://{primary.address}")
        await redis.run("SET", "old", 1)
        primary.client.config_set("maxmemory", 1)
        try:
            assert (await redis.run("GET", "old"), await redis.run("DEL", "old")) == (b"1", 1)
        finally:
            primary.client.config_set("maxmemory", 0)
        await redis.close()

    asyncio.run(check())


def test_the_start_warns_unless_the_url_requires_the_replica(servers):
    def warnings(query):
        return check_redis(Settings(redis_url=f"redis://{servers[0].address}?{query}"), "redis_url")

    assert "min_acks=1" in warnings("")[0] and "503" in warnings("min_acks=2")[0]
    assert warnings("min_acks=1") == []


@pytest.mark.parametrize(
    ("url", "lags", "needed"),
    [
        ("redis://h", [], 0),
        ("redis://h", [0, 1], 2),
        ("redis://h", [0, 30], 1),
        ("redis://h", [30], 1),
        ("redis://h?min_acks=1", [], 1),
        ("redis://h?max_acks=1", [0, 0], 1),
        ("redis+cluster://h", [], 1),
        ("redis+cluster://h?min_acks=0", [], 0),
        ("redis+cluster://h?min_acks=0", [0], 1),
        ("redis+cluster://h?max_acks=0", [0], 0),
    ],
)
def test_how_many_replicas_must_acknowledge(url, lags, needed):
    info = {f"slave{index}": {"state": "online", "lag": lag} for index, lag in enumerate(lags)}
    assert acks_needed(Address.of(url), info | {"slave9": {"state": "send_bulk", "lag": 0}}) == needed
