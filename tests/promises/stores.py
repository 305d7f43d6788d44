"""A database and a Redis with servers of their own, and their contents as text."""

import gzip
import json
import re
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from datetime import UTC

import redis

from opsgym.settings import Settings
from opsgym_storage.sql.database import Database
from tests.support import databases, programs
from tests.support.processes import free_port, run_opsgym

_REDIS_DATABASES = 8, 9  # beside those of the deployment itself


def pack(path, text):
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def unpack(path):
    return gzip.decompress(path.read_bytes()).decode()


class Stores(ExitStack):
    """An empty database and Redis database, on the servers of a deployment and with its tool services."""

    def __init__(self, stack, kind, folder, model):
        super().__init__()
        self._stack, self._folder, self._port = stack, folder, free_port()
        self._database_url = databases.empty(kind, stack, folder)
        self._name = self._database_url.rpartition("/")[2]
        self._file = folder / self._name if kind == "sqlite" else None
        server = stack.variables("worker")["OPSGYM_REDIS_URL"].rpartition("/")[0]
        live, broker = (f"{server}/{number}" for number in _REDIS_DATABASES)
        self._redis = redis.Redis.from_url(live, protocol=2)
        self.callback(self._redis.flushdb)
        self.url = f"http://127.0.0.1:{self._port}"
        endpoint = {"base_url": model.url, "model": "scripted", "input_price": 2, "output_price": 10}
        self._variables = {
            "OPSGYM_DATABASE_URL": self._database_url,
            "OPSGYM_REDIS_URL": live,
            "OPSGYM_BROKER_URL": broker,
            "OPSGYM_GATEWAY_URL": self.url,
            "OPSGYM_MODELS": json.dumps({"scripted": endpoint}),
        }

    def with_key(self, key):
        return self.url.replace("://", f"://:{key}@")

    def start(self, role):
        process = self._stack.process(role, self._port if role == "gateway" else free_port())
        process.env |= self._variables
        self.callback(process.start().kill)
        return process.wait_ready()

    def opsgym(self, *arguments):
        done = run_opsgym(arguments, {"OPSGYM_DATABASE_URL": self._database_url}, self._folder)
        assert done.stdout, done.stderr
        return done.stdout

    def sql(self, statement):
        """Its rows, as JSON."""
        database = Database(Settings(database_url=self._database_url))
        with database.begin() as connection:
            rows = [row._asdict() for row in connection.exec_driver_sql(statement)]
        database.engine.dispose()
        return json.loads(json.dumps(rows, default=lambda time: time.astimezone(UTC).isoformat()))

    def dump_sql(self):
        if self._file:
            with closing(sqlite3.connect(self._file)) as history:
                return "\n".join(history.iterdump())
        flags = "--inserts", "--no-owner", "--no-privileges", "--no-toast-compression"
        dump = subprocess.check_output([programs.find("pg_dump"), *flags, self._database_url], text=True)
        # These lines are for psql, or for just this version of Postgres.
        return re.sub(r"^(--|SET |\\).*\n", "", dump, flags=re.MULTILINE)

    def load_sql(self, script):
        if self._file:
            with closing(sqlite3.connect(self._file)) as history:
                history.executescript(script)
        else:
            self._stack.sql(script, database=self._name)

    def dump_redis(self):
        """The commands that make each key again, with bytes as Latin-1. Redis's own dumps do not suit older servers."""
        commands = [command for key in sorted(self._redis.keys()) for command in self._commands(key)]
        return json.dumps(commands, default=lambda value: value.decode("latin-1"), indent=0)

    def load_redis(self, text):
        for command in json.loads(text):
            self._redis.execute_command(*(str(each).encode("latin-1") for each in command))

    def _commands(self, key):
        match self._redis.type(key):
            case b"string":
                yield "SET", key, self._redis.get(key)
            case b"hash":
                yield from (("HSET", key, *each) for each in self._redis.hgetall(key).items())
            case b"set":
                yield "SADD", key, *self._redis.smembers(key)
            case b"zset":
                members = self._redis.zrange(key, 0, -1, withscores=True)
                yield from (("ZADD", key, score, member) for member, score in members)
            case b"stream":
                for position, fields in self._redis.xrange(key):
                    yield "XADD", key, position, *(part for pair in fields.items() for part in pair)
                for group in self._redis.xinfo_groups(key):
                    yield "XGROUP", "CREATE", key, group["name"], group["last-delivered-id"], "MKSTREAM"
            case kind:
                raise AssertionError(f"{key} is a {kind}, which cannot be dumped yet")
