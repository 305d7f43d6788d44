"""One event loop's connection to Redis, on which concurrent commands share a round trip."""

import asyncio
import hashlib
import time
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hiredis
from redis.asyncio import Redis
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, ReadOnlyError, RedisError, ResponseError

from opsgym.errors import Unavailable
from opsgym.settings import Settings
from opsgym_storage.batching import Batcher
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.database import Database

if TYPE_CHECKING:
    from opsgym_storage.redis.local import LocalRedis

Command = tuple[Any, ...]

_TIMEOUT_SECONDS = 5
# Redis syncs its file after each read of this size. Sent as a transaction, a larger batch is synced only once,
# which saves about 30% of Redis's CPU.
_REDIS_READ_BYTES = 16 << 10
_MULTI, _EXEC = (hiredis.pack_command((name,)) for name in ("MULTI", "EXEC"))
_SOURCES = {each.name.removesuffix(".lua"): each.read_bytes() for each in (files(__package__) / "scripts").iterdir()}
_SCRIPTS = {name: _SOURCES["shared"] + source for name, source in _SOURCES.items() if name != "shared"}
_DIGESTS = {name: hashlib.sha1(source).hexdigest() for name, source in _SCRIPTS.items()}


def location(settings: Settings, database: Database) -> str | Path:
    """Where live episodes are kept: a Redis URL or, in local mode, a file named after the database's identity."""
    return settings.redis_url or settings.data_folder() / f"live-{Archive(database).identity()[:12]}.sqlite"


class Connection:
    def __init__(self, where: str | Path) -> None:
        self._server: _Server | LocalRedis
        if isinstance(where, Path):
            from opsgym_storage.redis import local  # a deployment need not load Lua

            self._server = local.LocalRedis(where, {_DIGESTS[name]: each for name, each in _SCRIPTS.items()})
        else:
            self._server = _Server(where)
        self._parsers = Redis(protocol=2).response_callbacks
        self._commands = Batcher(self._send)

    @property
    def connected_at(self) -> float:
        """The Unix time of the last connection. Redis may have restarted from an older snapshot before then."""
        return self._server.connected_at

    async def close(self) -> None:
        await self._commands.idle()
        await self._server.close()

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
        parsers = (self._parsers.get(command[0]) for command in commands)
        return [
            parse(reply) if parse and not isinstance(reply, Exception) else reply
            for parse, reply in zip(parsers, await self._server.send(commands), strict=True)
        ]


class _Server:
    """Sends batches to a Redis server. The reply to a refused command is its exception."""

    def __init__(self, url: str) -> None:
        self.connected_at = 0.0
        # Nothing is retried: a repeated commit would look like a conflict, and its step would be played again.
        self._redis = Redis.from_url(
            url,
            protocol=2,
            retry=Retry(NoBackoff(), 0),
            socket_timeout=None,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            redis_connect_func=self._on_connect,
        )

    async def close(self) -> None:
        await self._redis.aclose()

    async def send(self, commands: list[Command]) -> list[Any]:
        replies = await self._pipeline(commands)
        # A restart empties Redis's script cache. Those calls did not run, so they are sent again.
        if not_run := [index for index, reply in enumerate(replies) if isinstance(reply, NoScriptError)]:
            loads: list[Command] = [("SCRIPT", "LOAD", source) for source in _SCRIPTS.values()]
            again = await self._pipeline(loads + [commands[index] for index in not_run])
            for index, reply in zip(not_run, again[len(loads) :], strict=True):
                replies[index] = reply
        return replies

    async def _on_connect(self, connection: AbstractConnection) -> None:
        await connection.on_connect()
        self.connected_at = time.time()

    async def _pipeline(self, commands: list[Command]) -> list[Any]:
        """This replaces redis-py's pipeline, which encodes each argument in Python and sets a timer for each reply."""
        request = b"".join(map(hiredis.pack_command, commands))
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            replies = await self._transaction(request, len(commands)) if len(request) > _REDIS_READ_BYTES else None
            replies = replies or await self._exchange(request, len(commands))
        if any(isinstance(each, ReadOnlyError) for each in replies):
            await self._redis.connection_pool.disconnect()  # reconnecting finds the new primary after a failover
        return replies

    async def _transaction(self, request: bytes, count: int) -> list[Any] | None:
        """Returns None if nothing ran. A full Redis refuses to queue even the commands that it would run alone."""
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
            await connection.disconnect(nowait=True)  # otherwise the next batch would read these replies
            raise
        finally:
            await pool.release(connection)
        return replies
