"""Sends batches of commands to one Redis primary, and holds back their replies until its replicas have the data."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import hiredis
from redis.asyncio import Redis
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AskError, NoScriptError, ReadOnlyError, RedisError, ResponseError

from opsgym_storage.redis import lua
from opsgym_storage.redis.address import Address

Command = tuple[Any, ...]

TIMEOUT_SECONDS = 5
_PARSERS = Redis(protocol=2).response_callbacks

# Redis syncs its file after each read of this size. Sent as a transaction, a larger batch is synced only once,
# which saves about 30% of Redis's CPU.
_REDIS_READ_BYTES = 16 << 10
_MULTI, _EXEC = (hiredis.pack_command((name,)) for name in ("MULTI", "EXEC"))
_INFO: Command = ("INFO", "replication")

_WAIT_MILLISECONDS = 2000
_PROBE_MILLISECONDS = 50  # the wait while the replicas are known to be behind
_RECOUNT_SECONDS = 1
_SILENT_SECONDS = 5  # a replica reports once a second
# Nothing that a client is told depends on these, so they need no replica.
_COUNTS = frozenset(("INFO", "SCARD", "TIME", "XLEN", "XRANGE", "ZCARD"))
# From Redis 7.2, WAIT covers only the connection's own writes. After this write it covers all that the batch has read,
# such as another gateway's step. A full Redis allows a script that begins with a removal.
_MARK = "redis.call('DEL', KEYS[1]) redis.call('SET', KEYS[1], 1) redis.call('DEL', KEYS[1])"


class NotReplicated(RedisError):
    """The command may have run, but a failover could still undo it."""


def client(url: str, **options: Any) -> Redis:
    """Nothing is retried: a repeated commit would look like a conflict, and its step would be played again."""
    options |= {"protocol": 2, "retry": Retry(NoBackoff(), 0), "socket_connect_timeout": TIMEOUT_SECONDS}
    return Redis.from_url(url, socket_timeout=None, **options)


def parsed(commands: list[Command], replies: list[Any]) -> list[Any]:
    """The replies in the shapes that redis-py gives them."""
    parsers = (_PARSERS.get(command[0]) for command in commands)
    return [
        parse(reply) if parse and not isinstance(reply, Exception) else reply
        for parse, reply in zip(parsers, replies, strict=True)
    ]


def replica_lags(info: dict[str, Any]) -> list[int]:
    """For each connected replica in a reply to INFO, the seconds since its last report."""
    return [each["lag"] for each in info.values() if isinstance(each, dict) and each.get("state") == "online"]


def acks_needed(address: Address, info: dict[str, Any]) -> int:
    """Any replica may be promoted, so all must acknowledge. A silent one is left out, unless it is the only one."""
    lags = replica_lags(info)
    responsive = sum(lag < _SILENT_SECONDS for lag in lags)
    return min(address.max_acks, max(address.min_acks, responsive, int(bool(lags))))


class Primary:
    """Callers must send one batch at a time. The reply to a refused command is its exception."""

    def __init__(self, address: Address, node: str) -> None:
        self.node = node
        self.connected_at = 0.0
        self.mark_keys = ["opsgym:mark"]  # on a cluster, keys in this primary's slots
        self._address = address
        self._redis = client(address.url(node), redis_connect_func=self._on_connect)
        self._acks = 0
        self._counted_at = -math.inf
        self._is_behind = False

    async def close(self) -> None:
        await self._redis.aclose()

    async def send(self, commands: list[Command]) -> list[Any]:
        replies = await self._pipeline(commands)
        # A restart empties Redis's script cache. Those calls did not run, so they are sent again.
        if not_run := [index for index, reply in enumerate(replies) if isinstance(reply, NoScriptError)]:
            loads: list[Command] = [("SCRIPT", "LOAD", source) for source in lua.SOURCES.values()]
            again = await self._pipeline(loads + [commands[index] for index in not_run])
            for index, reply in zip(not_run, again[len(loads) :], strict=True):
                replies[index] = reply
        return replies

    async def _on_connect(self, connection: AbstractConnection) -> None:
        await connection.on_connect()
        self.connected_at, self._counted_at = time.time(), -math.inf

    async def _pipeline(self, commands: list[Command]) -> list[Any]:
        """This replaces redis-py's pipeline, which encodes each argument in Python and sets a timer for each reply."""
        async with asyncio.timeout(TIMEOUT_SECONDS), self._connection() as connection:
            if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
                await self._count_replicas(connection)
            if self._acks and not all(command[0] in _COUNTS for command in commands):
                replies = await self._run_replicated(connection, commands)
            else:
                replies = await self._run(connection, commands)
            if any(isinstance(each, ReadOnlyError) for each in replies):
                await connection.disconnect()  # reconnecting finds the new primary after a failover
        return replies

    async def _run_replicated(self, connection: AbstractConnection, commands: list[Command]) -> list[Any]:
        # While the replicas are behind, nothing is written, so retries leave no episodes that nobody was told of.
        if self._is_behind and (failure := (await self._run_and_wait(connection, [], _PROBE_MILLISECONDS))[1]):
            counts = iter(await self._run(connection, [each for each in commands if each[0] in _COUNTS]))
            return [next(counts) if command[0] in _COUNTS else failure for command in commands]
        replies, failure = await self._run_and_wait(connection, commands, _WAIT_MILLISECONDS)
        return [
            failure if failure and not isinstance(reply, Exception) and command[0] not in _COUNTS else reply
            for command, reply in zip(commands, replies, strict=True)
        ]

    async def _run_and_wait(
        self, connection: AbstractConnection, commands: list[Command], milliseconds: int
    ) -> tuple[list[Any], NotReplicated | None]:
        """The replies, and an error unless the replicas have all that the commands wrote and read."""

        def confirmation() -> tuple[Command, ...]:
            return ("EVAL", _MARK, 1, self.mark_keys[-1]), ("WAIT", self._acks, milliseconds)

        *replies, marked, acks = await self._run(connection, commands, confirmation())
        while isinstance(marked, AskError) and len(self.mark_keys) > 1:  # that key's slot is leaving, or has left
            self.mark_keys.pop()
            marked, acks = await self._run(connection, [], confirmation())
        if refusal := next((each for each in (acks, marked) if isinstance(each, Exception)), None):
            await connection.disconnect()  # it may be a replica now
            return replies, NotReplicated(f"{self.node} did not confirm that its replicas have its data: {refusal}")
        if acks < self._acks:
            await self._count_replicas(connection)  # one of them may have left
        self._is_behind = acks < self._acks
        if self._is_behind:
            return replies, NotReplicated(
                f"{self.node} has {acks} replicas that are up to date, and needs {self._acks}"
            )
        return replies, None

    async def _count_replicas(self, connection: AbstractConnection) -> None:
        [info] = parsed([_INFO], await self._run(connection, [_INFO]))  # an ACL may forbid it
        self._acks = acks_needed(self._address, {} if isinstance(info, Exception) else info)
        self._counted_at = time.monotonic()

    async def _run(
        self, connection: AbstractConnection, commands: list[Command], after: tuple[Command, ...] = ()
    ) -> list[Any]:
        """The commands in `after` stay outside any transaction, in which WAIT would return at once."""
        request, tail = (b"".join(map(hiredis.pack_command, each)) for each in (commands, after))
        count = len(commands)
        if len(request) > _REDIS_READ_BYTES and not self._address.is_cluster:  # there a transaction has one slot
            replies = await _exchange(connection, b"".join((_MULTI, request, _EXEC, tail)), count + 2 + len(after))
            opened, outcome, last = replies[0], replies[count + 1], replies[count + 2 :]
            if isinstance(opened, Exception):
                return replies[1 : count + 1] + last
            if not isinstance(outcome, Exception):
                return [*outcome, *last]
            # Nothing ran. A full Redis refuses to queue even the commands that it would run alone.
        return await _exchange(connection, request + tail, count + len(after))

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[AbstractConnection]:
        pool = self._redis.connection_pool
        connection = await pool.get_connection()  # type: ignore[no-untyped-call]
        try:
            yield connection
        except BaseException:
            await connection.disconnect(nowait=True)  # otherwise the next batch would read these replies
            raise
        finally:
            await pool.release(connection)


async def _exchange(connection: AbstractConnection, request: bytes, count: int) -> list[Any]:
    await connection.send_packed_command(request)
    replies = []
    for _ in range(count):
        try:
            replies.append(await connection.read_response())
        except ResponseError as refusal:
            replies.append(refusal)
    return replies
