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
# Redis syncs its file after each read of this size. Sent as a transaction, a larger batch is synced only once.
_REDIS_READ = 16 << 10
_MULTI, _EXEC = (hiredis.pack_command((name,)) for name in ("MULTI", "EXEC"))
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
        request = b"".join(map(hiredis.pack_command, commands))
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            replies = await self._transaction(request, len(commands)) if len(request) > _REDIS_READ else None
            replies = replies or await self._exchange(request, len(commands))
        if any(isinstance(each, ReadOnlyError) for each in replies):
            await self._redis.connection_pool.disconnect()  # after a failover, the name leads to the new primary
        parsers = (self._redis.response_callbacks.get(command[0]) for command in commands)
        return [
            parse(reply) if parse and not isinstance(reply, Exception) else reply
            for parse, reply in zip(parsers, replies, strict=True)
        ]

    async def _transaction(self, request: bytes, count: int) -> list[Any] | None:
        """None if nothing ran, as when a full Redis refuses to queue even what it would run."""
        opened, *replies, outcome = await self._exchange(b"".join((_MULTI, request, _EXEC)), count + 2)
        if isinstance(opened, Exception):
            return replies
        return None if isinstance(outcome, Exception) else list(outcome)

    async def _exchange(self, request: bytes, count: int) -> list[Any]:
        pool, replies = self._redis.connection_pool, list[Any]()
        connection = await pool.get_connection()  # type: ignore[no-untyped-call]
        try:
            await connection.send_packed_command(request)
            for _ in range(count):
                try:
                    replies.append(await connection.read_response())
                except ResponseError as refusal:
                    replies.append(refusal)
        except BaseException:
            await connection.disconnect(nowait=True)  # or its unread replies would answer the next batch
            raise
        finally:
            await pool.release(connection)
        return replies
