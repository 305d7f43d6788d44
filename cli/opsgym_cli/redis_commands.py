"""The commands that opsgym needs of a Redis, and a way to find those that it refuses."""

import re
import secrets

from redis import Redis
from redis.exceptions import NoPermissionError, ResponseError


def _listed(text: str) -> list[str]:
    return [each.strip() for each in text.split(";")]


# Each has enough arguments to reach the ACL's check. KEY holds a string, so most then stop at its type.
STORE = _listed("""
    SET KEY 1 EX 10; GET KEY; GETEX KEY; INCR KEY; EXISTS KEY; EXPIRE KEY 10; TIME;
    HSET KEY a 1; HGET KEY a; HMGET KEY a; HGETALL KEY; HINCRBY KEY a 1; HSTRLEN KEY a; HDEL KEY a;
    SADD KEY a; SREM KEY a; SCARD KEY; SMEMBERS KEY; SMISMEMBER KEY a; SRANDMEMBER KEY;
    ZADD KEY 1 a; ZREM KEY a; ZCARD KEY; ZSCORE KEY a; ZREVRANGE KEY 0 0; ZRANGEBYSCORE KEY 0 0;
    ZREMRANGEBYSCORE KEY 0 0; XADD KEY * a 1; XLEN KEY; XRANGE KEY - +; XDEL KEY 0-1; XGROUP CREATE KEY a 0;
    XREADGROUP GROUP a a STREAMS KEY >; XAUTOCLAIM KEY a a 0 0; XACK KEY a 0-1;
    SCRIPT LOAD return; EVALSHA 0 0; DEL KEY
""")
# What Celery sends. The commands that only read are tried on its real keys, whose names an ACL must allow too.
BROKER = _listed("""
    SET KEY 1 EX 10; PING; GET unacked_mutex; LLEN opsgym.trials; SMEMBERS _kombu.binding.opsgym.trials; EXISTS KEY;
    LPUSH KEY a; RPUSH KEY a; BRPOP KEY 0.01; SADD KEY a; HSET KEY a 1; HGET unacked a; HDEL KEY a;
    ZADD KEY 1 a; ZREM KEY a; ZRANGE unacked_index 0 0; SCRIPT LOAD return; EVALSHA 0 0; WATCH KEY; UNWATCH; DEL KEY
""")

_MISSING = re.compile(r"NOPERM|unknown (sub)?command", re.IGNORECASE)


def refused(redis: Redis, commands: list[str]) -> list[str]:
    """The names of those that an ACL denies, or that the server lacks. They run on a key of their own."""
    key = f"opsgym:probe:{secrets.token_hex(8)}"
    names = [name_of(each) for each in commands if _is_refused(redis, each.replace("KEY", key))]
    if _is_refused(redis, "MULTI"):
        return [*names, "MULTI"] if commands is BROKER else names  # only Celery cannot do without it
    return [*names, "EXEC"] if _is_refused(redis, "EXEC") else names


def name_of(command: str) -> str:
    name, *rest = command.split()
    return f"{name} {rest[0]}" if name in ("SCRIPT", "XGROUP") else name


def _is_refused(redis: Redis, command: str) -> bool:
    connection = redis.connection
    assert connection is not None
    try:
        connection.send_command(*command.split())  # type: ignore[no-untyped-call]
        connection.read_response()
    except ResponseError as error:
        return isinstance(error, NoPermissionError) or bool(_MISSING.search(str(error)))
    return False
