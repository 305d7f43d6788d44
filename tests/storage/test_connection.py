import asyncio

import pytest

from opsgym.errors import Unavailable
from opsgym_storage.connection import Connection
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
