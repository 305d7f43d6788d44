"""Local mode's Redis: the commands that opsgym sends, run on a SQLite file.

It runs the same Lua scripts as a deployment, so both modes commit a step the same way. A batch of commands is one
transaction, which is on disk before any of them is answered. Every local process with the same history shares the file.
"""

import asyncio
import json
import sqlite3
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from lupa.lua51 import LuaRuntime, lua_type
from redis.exceptions import ResponseError
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random

from opsgym.errors import Unavailable

# A string is one row with an empty member. A stream entry's member is its id, and its score is its delivery time.
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS members (key BLOB, member BLOB, value BLOB, score REAL, UNIQUE (key, member));
    CREATE INDEX IF NOT EXISTS members_by_score ON members (key, score) WHERE score IS NOT NULL;
    CREATE TABLE IF NOT EXISTS expiries (key BLOB PRIMARY KEY, at REAL);
    CREATE INDEX IF NOT EXISTS expiries_by_time ON expiries (at);
"""
# These take no write lock. They do not remove expired keys first, so none of them is used on a key that expires.
_READS = frozenset(("HGETALL", "HMGET", "INFO", "SCARD", "SMEMBERS", "TIME", "XLEN", "XRANGE", "ZCARD"))
_LOCK_SECONDS = 30


class LocalRedis:
    """Replies have the shapes of Redis's protocol 2. Callers must send one batch at a time."""

    def __init__(self, path: Path, scripts: Mapping[str, bytes]) -> None:
        """`scripts` maps each SHA-1 digest, as EVALSHA gives it, to its source."""
        self.connected_at = time.time()
        self._path = path
        try:
            self._sql = _open(path)
        except sqlite3.Error as error:
            raise self._unavailable(error) from None
        self._commands = _Commands(self._sql, scripts)
        self._thread = ThreadPoolExecutor(1, "local-redis")

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._sql.close)
        self._thread.shutdown()

    async def send(self, commands: list[tuple[Any, ...]]) -> list[Any]:
        """Only BEGIN and COMMIT, which can block, run on a thread. The statements between them are quick."""
        try:
            if all(command[0] in _READS for command in commands):
                return [self._reply(command) for command in commands]
            try:
                await self._wait_for("BEGIN IMMEDIATE")
                self._commands.remove_expired()
                replies = [self._reply(command) for command in commands]
                await self._wait_for("COMMIT")
            except Exception:
                self._sql.rollback()
                raise
        except sqlite3.Error as error:
            raise self._unavailable(error) from error
        return replies

    async def _wait_for(self, statement: str) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._sql.execute, statement)

    def _reply(self, command: tuple[Any, ...]) -> Any:
        try:
            return self._commands.run(*command)
        except ResponseError as refusal:
            return refusal

    def _unavailable(self, error: sqlite3.Error) -> Unavailable:
        return Unavailable("redis_unavailable", f"Cannot keep live episodes in {self._path}: {error}.")


@retry(
    retry=retry_if_exception_type(sqlite3.OperationalError),
    stop=stop_after_attempt(20),
    wait=wait_random(0, 0.1),
    reraise=True,
)
def _open(path: Path) -> sqlite3.Connection:
    """SQLite does not wait for the lock that the switch to WAL needs, so two processes that start together retry."""
    connection = sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False)
    connection.executescript(_SCHEMA)
    return connection


def _bytes(value: Any) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode()


class _Commands:
    """Each `do_` method is the Redis command of that name, with only the options that opsgym uses."""

    def __init__(self, connection: sqlite3.Connection, scripts: Mapping[str, bytes]) -> None:
        self._sql = connection.execute
        self._lua = LuaRuntime(encoding=None)
        self._redis = self._lua.table_from({b"call": lambda *command: self._to_lua(self.run(*command))})
        self._scripts = {
            digest.encode(): self._lua.eval(b"function(redis, KEYS, ARGV) %b\nend" % source)
            for digest, source in scripts.items()
        }

    def run(self, *command: Any) -> Any:
        name, *arguments = map(_bytes, command)
        if (method := getattr(self, f"do_{name.decode().lower()}", None)) is None:
            raise ResponseError(f"local mode has no command {name.decode()}")
        return method(*arguments)

    def remove_expired(self) -> None:
        self.do_del(*self._column("SELECT key FROM expiries WHERE at <= ?", time.time()))

    def _column(self, statement: str, *values: Any) -> list[Any]:
        return [row[0] for row in self._sql(statement, values)]

    def _get(self, column: str, key: bytes, member: bytes) -> Any:
        rows = self._column(f"SELECT {column} FROM members WHERE key = ? AND member = ?", key, member)
        return rows[0] if rows else None

    def _put(self, key: bytes, member: bytes, value: bytes | None = None, score: float | None = None) -> None:
        changes = "value = excluded.value, score = excluded.score"
        statement = f"INSERT INTO members VALUES (?, ?, ?, ?) ON CONFLICT (key, member) DO UPDATE SET {changes}"
        self._sql(statement, (key, member, value, score))

    def _count(self, key: bytes) -> int:
        return int(self._column("SELECT count(*) FROM members WHERE key = ?", key)[0])

    def _remove(self, key: bytes, *members: bytes) -> int:
        statement = "DELETE FROM members WHERE key = ? AND member = ?"
        return sum(self._sql(statement, (key, member)).rowcount for member in members)

    do_scard = do_zcard = do_xlen = _count
    do_hdel = do_srem = do_zrem = do_xdel = _remove

    # Scripts and the server

    def do_evalsha(self, digest: bytes, count: bytes, *arguments: bytes) -> Any:
        keys, rest = (self._lua.table_from(each) for each in (arguments[: int(count)], arguments[int(count) :]))
        return self._from_lua(self._scripts[digest](self._redis, keys, rest))

    def _to_lua(self, reply: Any) -> Any:
        if isinstance(reply, list):
            return self._lua.table_from([self._to_lua(each) for each in reply])
        return False if reply is None else reply

    def _from_lua(self, value: Any) -> Any:
        if lua_type(value) == "table":
            return [self._from_lua(value[index]) for index in range(1, len(value) + 1)]
        if value is None or value is False:
            return None
        return value if isinstance(value, bytes) else int(value)

    def do_time(self) -> list[bytes]:
        return [b"%d" % each for each in divmod(time.time_ns() // 1000, 10**6)]

    # Keys and strings

    def do_exists(self, key: bytes) -> int:
        return len(self._column("SELECT 1 FROM members WHERE key = ? LIMIT 1", key))

    def do_del(self, *keys: bytes) -> int:
        for key in keys:
            self._sql("DELETE FROM expiries WHERE key = ?", (key,))
        return sum(self._sql("DELETE FROM members WHERE key = ?", (key,)).rowcount > 0 for key in keys)

    def do_expire(self, key: bytes, seconds: bytes, condition: bytes = b"") -> int:
        statement = f"INSERT OR {'IGNORE' if condition == b'NX' else 'REPLACE'} INTO expiries VALUES (?, ?)"
        return self.do_exists(key) and self._sql(statement, (key, time.time() + int(seconds))).rowcount

    def do_get(self, key: bytes) -> Any:
        return self.do_hget(key, b"")

    def do_getex(self, key: bytes, unit: bytes, seconds: bytes) -> Any:
        self.do_expire(key, seconds)
        return self.do_get(key)

    def do_set(self, key: bytes, value: bytes, *options: bytes) -> Any:
        old = self.do_get(key)
        if is_allowed := (b"XX" if old is None else b"NX") not in options:
            if b"KEEPTTL" not in options:
                self.do_del(key)
            self._put(key, b"", value)
            if b"EX" in options:
                self.do_expire(key, options[options.index(b"EX") + 1])
        return old if b"GET" in options else b"OK" if is_allowed else None

    def do_incrby(self, key: bytes, amount: bytes) -> int:
        return self.do_hincrby(key, b"", amount)

    # Hashes

    def do_hget(self, key: bytes, field: bytes) -> Any:
        return self._get("value", key, field)

    def do_hmget(self, key: bytes, *fields: bytes) -> list[Any]:
        statement = f"SELECT member, value FROM members WHERE key = ? AND member IN ({', '.join('?' * len(fields))})"
        return list(map(dict(self._sql(statement, (key, *fields))).get, fields))

    def do_hgetall(self, key: bytes) -> list[bytes]:
        return [each for row in self._sql("SELECT member, value FROM members WHERE key = ?", (key,)) for each in row]

    def do_hstrlen(self, key: bytes, field: bytes) -> int:
        return self._get("length(value)", key, field) or 0

    def do_hset(self, key: bytes, *pairs: bytes) -> None:
        for field, value in zip(pairs[::2], pairs[1::2], strict=True):
            self._put(key, field, value)

    def do_hincrby(self, key: bytes, field: bytes, amount: bytes) -> int:
        total = int(self.do_hget(key, field) or 0) + int(amount)
        self._put(key, field, b"%d" % total)
        return total

    # Sets and sorted sets

    def do_sadd(self, key: bytes, *members: bytes) -> int:
        statement = "INSERT OR IGNORE INTO members (key, member) VALUES (?, ?)"
        return sum(self._sql(statement, (key, member)).rowcount for member in members)

    def do_smembers(self, key: bytes) -> list[bytes]:
        return self._column("SELECT member FROM members WHERE key = ?", key)

    def do_srandmember(self, key: bytes, count: bytes) -> list[bytes]:
        return self._column("SELECT member FROM members WHERE key = ? ORDER BY rowid DESC LIMIT ?", key, int(count))

    def do_smismember(self, key: bytes, *members: bytes) -> list[int]:
        return [self._get("1", key, member) or 0 for member in members]

    def do_zadd(self, key: bytes, *arguments: bytes) -> None:
        for score, member in zip(arguments[::2], arguments[1::2], strict=True):
            self._put(key, member, score=float(score))

    def do_zscore(self, key: bytes, member: bytes) -> bytes | None:
        score = self._get("score", key, member)
        return None if score is None else _bytes(score)

    def do_zrevrange(self, key: bytes, first: bytes, last: bytes) -> list[bytes]:
        statement = "SELECT member FROM members WHERE key = ? AND score IS NOT NULL ORDER BY score DESC LIMIT ?, ?"
        return self._column(statement, key, int(first), int(last) - int(first) + 1)

    def do_zrangebyscore(self, key: bytes, low: bytes, high: bytes, _: bytes, skip: bytes, count: bytes) -> list[bytes]:
        statement = "SELECT member FROM members WHERE key = ? AND score BETWEEN ? AND ? ORDER BY score LIMIT ?, ?"
        return self._column(statement, key, float(low), float(high), int(skip), int(count))

    def do_zremrangebyscore(self, key: bytes, low: bytes, high: bytes) -> int:
        statement = "DELETE FROM members WHERE key = ? AND score BETWEEN ? AND ?"
        return self._sql(statement, (key, float(low), float(high))).rowcount

    # Streams. Each has one group with one consumer, and an entry is deleted when it is acknowledged.

    def do_xadd(self, key: bytes, _: bytes, *pairs: bytes) -> bytes:
        position = b"%d-%06d" % divmod(time.time_ns(), 10**6)
        while self._get("1", key, position):
            position += b"0"
        self._put(key, position, json.dumps([each.decode() for each in pairs]).encode())
        return position

    def do_xrange(self, key: bytes, *options: bytes) -> list[Any]:
        return self._entries(key, "true", int(options[-1]))

    def do_xreadgroup(self, *options: bytes) -> list[Any]:
        key, count = (options[options.index(name) + 1] for name in (b"STREAMS", b"COUNT"))
        return [[key, self._deliver(key, "score IS NULL", int(count))]]

    def do_xautoclaim(self, key: bytes, group: bytes, consumer: bytes, age: bytes, *options: bytes) -> list[Any]:
        return [b"0-0", self._deliver(key, f"score <= {time.time() - int(age) / 1000}", int(options[-1])), []]

    def do_xgroup(self, *options: bytes) -> bytes:
        return b"OK"

    def do_xack(self, *options: bytes) -> int:
        return 0

    def _entries(self, key: bytes, condition: str, count: int) -> list[Any]:
        statement = f"SELECT member, value FROM members WHERE key = ? AND {condition} ORDER BY member LIMIT ?"
        rows = self._sql(statement, (key, count))
        return [[position, list(map(_bytes, json.loads(pairs)))] for position, pairs in rows]

    def _deliver(self, key: bytes, condition: str, count: int) -> list[Any]:
        entries = self._entries(key, condition, count)
        for position, _ in entries:
            self._sql("UPDATE members SET score = ? WHERE key = ? AND member = ?", (time.time(), key, position))
        return entries
