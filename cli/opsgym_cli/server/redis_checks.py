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


def refused_commands(redis: Redis, commands: list[str]) -> list[str]:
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


logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 3
_RETRY_SECONDS = 0.5
_MISTAKES = (AuthenticationError, ResponseError, ValueError, TypeError)  # the last two are of the URL's query
_TLS_MISTAKES = (ssl.SSLCertVerificationError, FileNotFoundError)
_CONFIG = ("maxmemory-policy", "appendonly", "appendfsync", "no-appendfsync-on-rewrite")
_MOST_NAMED = 8


def check_redis(settings: Settings, *names: str) -> list[str]:
    """The Redis of each of these settings that is set. One that is down is checked once it is up.

    Returns the warnings to log once the role has started, so that a start that fails has one line.
    """
    warnings = []
    for name in names:
        if url := getattr(settings, name):
            try:
                warnings += _check(name, url)
            except RedisError as error:
                cause = str(error).rstrip(".")
                warnings.append(f"The Redis of OPSGYM_{name.upper()} is unavailable: {cause}. Starting without it.")
                threading.Thread(target=_check_later, args=(name, url), name="preflight", daemon=True).start()
    return warnings


def _check_later(name: str, url: str) -> None:
    while True:
        time.sleep(_RETRY_SECONDS)
        try:
            for warning in _check(name, url):
                logger.warning(warning)
        except RedisError:
            continue
        except InvalidInput as unfit:
            logger.critical("Stopping. %s", unfit)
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
            report = _report(redis)
    except (RedisError, *_MISTAKES) as error:
        if isinstance(error, _MISTAKES) or isinstance(error.__context__, _TLS_MISTAKES):
            raise InvalidInput("bad_setting", f"{variable}: {str(error).rstrip('.')}.") from None
        raise
    # Workers fill the broker again from SQL, so it may evict, and need not persist.
    if flaw := _flaw(report, refused) or (holds_episodes and _eviction(report)):
        raise InvalidInput("bad_setting", f"{variable}: {flaw}.")
    return [f"{variable}: {risk}." for risk in _risks(report)] if holds_episodes else []


def _report(redis: Redis) -> dict[str, Any]:
    """Under the names that HELLO and CONFIG use. A managed Redis may withhold CONFIG or INFO, so it asks all three."""
    report: dict[str, Any] = {}
    with suppress(ResponseError):
        hello = redis.execute_command("HELLO", 2)  # type: ignore[no-untyped-call]
        report |= dict(zip(hello[::2], hello[1::2], strict=True))
    with suppress(ResponseError):
        info = redis.info()
        names = {"version": "redis_version", "mode": "redis_mode", "maxmemory-policy": "maxmemory_policy"}
        report |= {name: info[field] for name, field in (names | {"role": "role"}).items() if field in info}
        if "aof_enabled" in info:
            report["appendonly"] = "yes" if info["aof_enabled"] else "no"
    with suppress(ResponseError):
        report |= {str(name): value for name, value in redis.config_get(*_CONFIG).items()}
    return report


def _flaw(report: dict[str, Any], refused: list[str]) -> str | None:
    if int(str(report.get("version", 7)).partition(".")[0]) < 7:
        return f"this is Redis {report['version']}, and opsgym needs 7 or newer"
    if report.get("mode") in ("cluster", "sentinel"):
        return f"this Redis is a {report['mode']}, and opsgym needs a single primary"
    if report.get("role") in ("slave", "replica"):
        return "this Redis is a replica, which takes no writes. Name the primary"
    if refused:
        named = ", ".join(refused[:_MOST_NAMED]) + (" and more" if refused[_MOST_NAMED:] else "")
        scripting = " (scripting)" if {"SCRIPT LOAD", "EVALSHA"} >= {*refused} else ""
        return f"this Redis refuses {named}{scripting}. Give its user permission in the ACL, for opsgym's keys"
    return None


def _eviction(report: dict[str, Any]) -> str | None:
    if (policy := report.get("maxmemory-policy", "noeviction")) != "noeviction":
        return f"its maxmemory-policy is {policy}, which would evict episodes or idempotency keys. Set it to noeviction"
    return None


def _risks(report: dict[str, Any]) -> list[str]:
    """These do not stop a start, since many managed services rely on replicas and let nobody change them."""
    durable = {"appendonly": "yes", "appendfsync": "always", "no-appendfsync-on-rewrite": "no"}
    wanted = [f"{name} {value}" for name, value in durable.items() if report.get(name, value) != value]
    risks = [f"a crash of this Redis can lose answered steps. Set {' and '.join(wanted)}"] if wanted else []
    if "maxmemory-policy" not in report:
        risks.append("this Redis withholds INFO and CONFIG, so make sure that its maxmemory-policy is noeviction")
    return risks
