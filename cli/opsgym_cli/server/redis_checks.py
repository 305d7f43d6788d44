"""Checks Redis at start-up. A misconfigured Redis stops the start, and one that is down is checked once it is up."""

import logging
import os
import re
import secrets
import signal
import ssl
import threading
import time
from contextlib import suppress
from typing import Any

from redis import Redis
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, NoPermissionError, RedisError, ResponseError
from redis.retry import Retry

from opsgym.errors import InvalidInput
from opsgym.settings import Settings


def _split_commands(text: str) -> list[str]:
    return [each.strip() for each in text.split(";")]


# The commands that opsgym needs, each with enough arguments to reach the ACL check. KEY holds a string, so most of
# them then fail harmlessly with a type error.
STORE = _split_commands("""
    SET KEY 1 EX 10; GET KEY; GETEX KEY; INCR KEY; EXISTS KEY; EXPIRE KEY 10; TIME;
    HSET KEY a 1; HGET KEY a; HMGET KEY a; HGETALL KEY; HINCRBY KEY a 1; HSTRLEN KEY a; HDEL KEY a;
    SADD KEY a; SREM KEY a; SCARD KEY; SMEMBERS KEY; SMISMEMBER KEY a; SRANDMEMBER KEY;
    ZADD KEY 1 a; ZREM KEY a; ZCARD KEY; ZSCORE KEY a; ZREVRANGE KEY 0 0; ZRANGEBYSCORE KEY 0 0;
    ZREMRANGEBYSCORE KEY 0 0; XADD KEY * a 1; XLEN KEY; XRANGE KEY - +; XDEL KEY 0-1; XGROUP CREATE KEY a 0;
    XREADGROUP GROUP a a STREAMS KEY >; XAUTOCLAIM KEY a a 0 0; XACK KEY a 0-1;
    SCRIPT LOAD return; EVALSHA 0 0; DEL KEY
""")
# The commands that Celery needs. Those that only read use its real keys, since an ACL must allow those names too.
BROKER = _split_commands("""
    SET KEY 1 EX 10; PING; GET unacked_mutex; LLEN opsgym.trials; SMEMBERS _kombu.binding.opsgym.trials; EXISTS KEY;
    LPUSH KEY a; RPUSH KEY a; BRPOP KEY 0.01; SADD KEY a; HSET KEY a 1; HGET unacked a; HDEL KEY a;
    ZADD KEY 1 a; ZREM KEY a; ZRANGE unacked_index 0 0; SCRIPT LOAD return; EVALSHA 0 0; WATCH KEY; UNWATCH; DEL KEY
""")

_MISSING = re.compile(r"NOPERM|unknown (sub)?command", re.IGNORECASE)


def refused_commands(redis: Redis, commands: list[str]) -> list[str]:
    """Tries the commands on a temporary key, and returns those that an ACL denies or that the server lacks."""
    key = f"opsgym:probe:{secrets.token_hex(8)}"
    names = [name_of(each) for each in commands if _is_refused(redis, each.replace("KEY", key))]
    if _is_refused(redis, "MULTI"):
        return [*names, "MULTI"] if commands is BROKER else names  # only Celery needs MULTI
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


logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 3
_RETRY_SECONDS = 0.5
_SETUP_ERRORS = (AuthenticationError, ResponseError, ValueError, TypeError)  # a bad URL query raises the last two
_TLS_SETUP_ERRORS = (ssl.SSLCertVerificationError, FileNotFoundError)
_CONFIG = ("maxmemory-policy", "appendonly", "appendfsync", "no-appendfsync-on-rewrite")
_MAX_COMMANDS_SHOWN = 8


def check_redis(settings: Settings, *names: str) -> list[str]:
    """Checks the Redis that each of these settings names, if it is set.

    Returns warnings for the caller to log after start-up, so that a failed start prints only its error.
    """
    warnings = []
    for name in names:
        if url := getattr(settings, name):
            try:
                warnings += _check(name, url)
            except RedisError as error:
                cause = str(error).rstrip(".")
                warnings.append(f"The Redis of OPSGYM_{name.upper()} is unavailable: {cause}. Starting without it.")
                threading.Thread(target=_check_later, args=(name, url), name="redis-check", daemon=True).start()
    return warnings


def _check_later(name: str, url: str) -> None:
    while True:
        time.sleep(_RETRY_SECONDS)
        try:
            for warning in _check(name, url):
                logger.warning(warning)
        except RedisError:
            continue
        except InvalidInput as error:
            logger.critical("Stopping. %s", error)
            os.kill(os.getpid(), signal.SIGTERM)
        return


def _check(name: str, url: str) -> list[str]:
    """Raises `RedisError` if it is down."""
    variable, holds_episodes = f"OPSGYM_{name.upper()}", name == "redis_url"
    options: dict[str, Any] = {"socket_timeout": _TIMEOUT_SECONDS, "socket_connect_timeout": _TIMEOUT_SECONDS}
    options |= {"protocol": 2, "retry": Retry(NoBackoff(), 0), "decode_responses": True}
    try:
        with Redis.from_url(url, single_connection_client=True, **options) as redis:
            refused = refused_commands(redis, STORE if holds_episodes else BROKER)
            facts = _server_info(redis)
    except (RedisError, *_SETUP_ERRORS) as error:
        if isinstance(error, _SETUP_ERRORS) or isinstance(error.__context__, _TLS_SETUP_ERRORS):
            raise InvalidInput("bad_setting", f"{variable}: {str(error).rstrip('.')}.") from None
        raise
    # Workers refill the broker from SQL, so the broker may evict keys and need not persist them.
    if problem := _fatal_problem(facts, refused, may_evict=not holds_episodes):
        raise InvalidInput("bad_setting", f"{variable}: {problem}.")
    return [f"{variable}: {risk}." for risk in _durability_warnings(facts)] if holds_episodes else []


def _server_info(redis: Redis) -> dict[str, Any]:
    """Merges the answers to HELLO, INFO and CONFIG, since a managed Redis may refuse some of them."""
    facts: dict[str, Any] = {}
    with suppress(ResponseError):
        hello = redis.execute_command("HELLO", 2)  # type: ignore[no-untyped-call]
        facts |= dict(zip(hello[::2], hello[1::2], strict=True))
    with suppress(ResponseError):
        info = redis.info()
        names = {"version": "redis_version", "mode": "redis_mode", "maxmemory-policy": "maxmemory_policy"}
        facts |= {name: info[field] for name, field in (names | {"role": "role"}).items() if field in info}
        if "aof_enabled" in info:
            facts["appendonly"] = "yes" if info["aof_enabled"] else "no"
    with suppress(ResponseError):
        facts |= {str(name): value for name, value in redis.config_get(*_CONFIG).items()}
    return facts


def _fatal_problem(facts: dict[str, Any], refused: list[str], *, may_evict: bool) -> str | None:
    if int(str(facts.get("version", 7)).partition(".")[0]) < 7:
        return f"this is Redis {facts['version']}, and opsgym needs 7 or newer"
    if facts.get("mode") in ("cluster", "sentinel"):
        return f"this Redis is a {facts['mode']}, and opsgym needs a single primary"
    if facts.get("role") in ("slave", "replica"):
        return "this Redis is a replica, which takes no writes. Name the primary"
    if refused:
        named = ", ".join(refused[:_MAX_COMMANDS_SHOWN]) + (" and more" if refused[_MAX_COMMANDS_SHOWN:] else "")
        scripting = " (scripting)" if {"SCRIPT LOAD", "EVALSHA"} >= {*refused} else ""
        return f"this Redis refuses {named}{scripting}. Give its user permission in the ACL, for opsgym's keys"
    if not may_evict and (policy := facts.get("maxmemory-policy", "noeviction")) != "noeviction":
        return f"its maxmemory-policy is {policy}, which would evict episodes or idempotency keys. Set it to noeviction"
    return None


def _durability_warnings(facts: dict[str, Any]) -> list[str]:
    """These do not stop a start, since many managed services use replicas instead and fix these settings."""
    durable = {"appendonly": "yes", "appendfsync": "always", "no-appendfsync-on-rewrite": "no"}
    wanted = [f"{name} {value}" for name, value in durable.items() if facts.get(name, value) != value]
    risks = [f"a crash of this Redis can lose answered steps. Set {' and '.join(wanted)}"] if wanted else []
    if "maxmemory-policy" not in facts:
        risks.append("this Redis withholds INFO and CONFIG, so make sure that its maxmemory-policy is noeviction")
    return risks
