import asyncio

import pytest

from opsgym.errors import Unavailable
from opsgym_storage.redis.connection import Connection
from tests.support.processes import free_port


def test_a_connection_is_kept_through_a_refusal_but_not_once_its_redis_is_demoted(deployed):
    async def check():
        redis = Connection(deployed.variables("worker")["OPSGYM_REDIS_URL"])
        first = await redis.run("CLIENT", "ID")
        refused, echo = await asyncio.gather(redis.run("NONSENSE"), redis.run("ECHO", "é"), return_exceptions=True)
        assert isinstance(refused, Unavailable) and echo == "é".encode()
        assert await redis.run("CLIENT", "ID") == first

        await redis.run("REPLICAOF", "127.0.0.1", free_port())
        try:
            with pytest.raises(Unavailable, match="read only"):
                await redis.run("DEL", "nothing")
        finally:
            await redis.run("REPLICAOF", "NO", "ONE")
        assert await redis.run("CLIENT", "ID") != first
        await redis.close()

    asyncio.run(check())


def test_a_large_batch_is_one_transaction_unless_that_would_fail_the_calls_that_can_run(deployed):
    admin, filler = deployed.redis(), "x" * 20_000

    def transactions():
        return admin.info("commandstats").get("cmdstat_exec", {}).get("calls", 0)

    async def check():
        redis = Connection(deployed.variables("worker")["OPSGYM_REDIS_URL"])

        def batch(*commands):
            return asyncio.gather(*(redis.run(*each) for each in commands), return_exceptions=True)

        before = transactions()
        stored, wrong, read = await batch(("HSET", "large", "a", filler), ("INCR", "large"), ("HGETALL", "large"))
        assert (stored, type(wrong), read) == (1, Unavailable, {b"a": filler.encode()})
        assert transactions() > before

        room = admin.config_get("maxmemory")["maxmemory"]
        admin.config_set("maxmemory", 1)
        try:
            refused, removed = await batch(("SET", "more", filler), ("DEL", "large"))
        finally:
            admin.config_set("maxmemory", room)
        assert "maxmemory" in str(refused) and removed == 1
        await redis.close()

    asyncio.run(check())
