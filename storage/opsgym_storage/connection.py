"""One event loop's connection to Redis, on which concurrent commands share a pipeline."""

import asyncio
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

import hiredis
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, ReadOnlyError, RedisError, ResponseError

from opsgym.errors import Unavailable
from opsgym_storage.coalescer import Coalescer

Command = tuple[Any, ...]

_TIMEOUT_SECONDS = 5
_SCRIPTS = {
    name: (files(__package__) / "scripts" / f"{name}.lua").read_bytes()
    for name in ("create", "commit", "admit", "settle")
}
_DIGESTS = {name: hashlib.sha1(source).hexdigest() for name, source in _SCRIPTS.items()}


@cache
def _private_server() -> Any:
    from fakeredis import FakeServer

    return FakeServer()


def _connect(url: str | None) -> Redis:
    if url is None:
        from fakeredis import FakeAsyncRedis

        return FakeAsyncRedis(server=_private_server(), protocol=2)
    # No retries: a commit sent twice would look like someone else's, and its step would be played again.
    return Redis.from_url(
        url,
        protocol=2,
        retry=Retry(NoBackoff(), 0),
        socket_timeout=None,
        socket_connect_timeout=_TIMEOUT_SECONDS,
    )


class Connection:
    """With no URL, it reaches a fakeredis that the whole process shares."""

    def __init__(self, url: str | None) -> None:
        self._redis = _connect(url)
        self._commands = Coalescer(self._send)

    async def close(self) -> None:
        await self._redis.aclose()

    async def run(self, *command: Any) -> Any:
        try:
            return await self._commands.submit(command)
        except (RedisError, OSError) as error:
            cause = str(error) or f"no answer in {_TIMEOUT_SECONDS} s"
            raise Unavailable("redis_unavailable", f"Redis is unavailable: {cause}") from error

    async def script(self, name: str, keys: list[str], *arguments: Any) -> Any:
        return await self.run("EVALSHA", _DIGESTS[name], len(keys), *keys, *arguments)

    async def now(self) -> float:
        """Redis's clock, which every process shares."""
        seconds, microseconds = await self.run("TIME")
        return float(seconds + microseconds / 1e6)

    async def _send(self, commands: list[Command]) -> list[Any]:
        results = await self._pipeline(commands)
        # A Redis that has restarted has forgotten the scripts. Those calls did not run, so they go again.
        if unrun := [index for index, result in enumerate(results) if isinstance(result, NoScriptError)]:
            loads: list[Command] = [("SCRIPT", "LOAD", source) for source in _SCRIPTS.values()]
            again = await self._pipeline(loads + [commands[index] for index in unrun])
            for index, result in zip(unrun, again[len(loads) :], strict=True):
                results[index] = result
        return results

    async def _pipeline(self, commands: list[Command]) -> list[Any]:
        """redis-py's own pipeline encodes each argument in Python, and sets a timer for each reply."""
        pool, results = self._redis.connection_pool, list[Any]()
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            connection = await pool.get_connection()  # type: ignore[no-untyped-call]
            try:
                await connection.send_packed_command(b"".join(map(hiredis.pack_command, commands)))
                for command in commands:
                    try:
                        results.append(await self._redis.parse_response(connection, command[0]))
                    except ResponseError as refusal:
                        results.append(refusal)
                if any(isinstance(each, ReadOnlyError) for each in results):
                    await connection.disconnect(nowait=True)  # after a failover, the name leads to the new primary
            except BaseException:
                await connection.disconnect(nowait=True)  # or its unread replies would answer the next batch
                raise
            finally:
                await pool.release(connection)
        return results
