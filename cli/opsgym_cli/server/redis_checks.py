"""Checks Redis at start-up. A misconfigured Redis stops the start, and one that is down is checked once it is up."""

import logging
import os
import re
import secrets
import signal
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis import Redis
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, NoPermissionError, RedisError, ResponseError
from redis.retry import Retry

from opsgym.errors import InvalidInput
from opsgym.settings import Settings
from opsgym_storage.redis.address import Address
from opsgym_storage.redis.cluster import slot_ranges
from opsgym_storage.redis.primary import acks_needed, replica_lags


def _split_commands(text: str) -> list[str]:
    return [each.strip() for each in text.split(";")]


# The commands that opsgym needs, each with enough arguments to reach the ACL check. KEY holds a string, so most of
# them then fail harmlessly with a type error.
STORE = _split_commands("""
    SET KEY 1 EX 10; GET KEY; GETEX KEY; INCRBY KEY 1; EXISTS KEY; EXPIRE KEY 10; TIME;
    HSET KEY a 1; HGET KEY a; HMGET KEY a; HGETALL KEY; HINCRBY KEY a 1; HSTRLEN KEY a; HDEL KEY a;
    SADD KEY a; SREM KEY a; SCARD KEY; SMEMBERS KEY; SMISMEMBER KEY a; SRANDMEMBER KEY;
    ZADD KEY 1 a; ZREM KEY a; ZCARD KEY; ZSCORE KEY a; ZREVRANGE KEY 0 0; ZRANGEBYSCORE KEY 0 0;
    ZREMRANGEBYSCORE KEY 0 0; XADD KEY * a 1; XLEN KEY; XRANGE KEY - +; XDEL KEY 0-1; XGROUP CREATE KEY a 0;
    XREADGROUP GROUP a a STREAMS KEY >; XAUTOCLAIM KEY a a 0 0; XACK KEY a 0-1;
    SCRIPT LOAD return; EVALSHA 0 0; DEL KEY
""")
# Those that it also needs to wait for replicas.
REPLICATED = _split_commands("EVAL return 0; WAIT 0 1")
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
    variable = f"OPSGYM_{name.upper()}"
    if name == "broker_url":  # workers refill it from SQL, so it may evict keys and need not persist them
        with _connected(variable, url) as redis:
            _stop_on(variable, _fatal_problem(_server_info(redis), refused_commands(redis, BROKER), None))
        return []
    address, warnings = Address.of(url), []
    # Each node of a cluster has its own ACL and settings, and a replica may become a primary.
    for node in _cluster_nodes(variable, address) if address.is_cluster else address.nodes:
        where = f"{variable}, node {node}" if address.is_cluster else variable
        with _connected(where, address.url(node)) as redis:
            refused, facts = refused_commands(redis, STORE), _server_info(redis)
            if acks_needed(address, facts) or (address.is_cluster and address.max_acks):
                refused = refused or refused_commands(redis, REPLICATED)
        _stop_on(where, _fatal_problem(facts, refused, address))
        warnings += [f"{where}: {risk}." for risk in _durability_warnings(facts) + _replica_warnings(facts, address)]
    return warnings


def _stop_on(where: str, problem: str | None) -> None:
    if problem:
        raise InvalidInput("bad_setting", f"{where}: {problem}.") from None


@contextmanager
def _connected(where: str, url: str) -> Iterator[Redis]:
    """An error in the block that waiting would not cure becomes `InvalidInput`."""
    options: dict[str, Any] = {"socket_timeout": _TIMEOUT_SECONDS, "socket_connect_timeout": _TIMEOUT_SECONDS}
    options |= {"protocol": 2, "retry": Retry(NoBackoff(), 0), "decode_responses": True}
    try:
        with Redis.from_url(url, single_connection_client=True, **options) as redis:
            yield redis
    except (RedisError, *_SETUP_ERRORS) as error:
        if isinstance(error, _SETUP_ERRORS) or isinstance(error.__context__, _TLS_SETUP_ERRORS):
            _stop_on(where, str(error).rstrip("."))
        raise


def _cluster_nodes(variable: str, address: Address) -> list[str]:
    """The primaries and replicas that are up, according to the first node in the URL that answers."""
    failure = RedisError("the cluster has no slots yet")
    for node in address.nodes:
        try:
            with _connected(variable, address.url(node)) as redis:
                redis.time()  # this names a missing password more clearly than HELLO does
                if _server_info(redis).get("mode") == "standalone":
                    _stop_on(variable, f"this Redis is not a cluster. Start the URL with {address.parts.scheme}://")
                reply = redis.execute_command("CLUSTER", "SLOTS", NEVER_DECODE=True)  # type: ignore[no-untyped-call]
        except RedisError as error:
            failure = error
        else:
            if ranges := slot_ranges(reply, node):
                return sorted({name for each in ranges for name in each.nodes})
    raise failure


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
        facts |= {name: value for name, value in info.items() if "slave" in name}
        if "aof_enabled" in info:
            facts["appendonly"] = "yes" if info["aof_enabled"] else "no"
    with suppress(ResponseError):
        facts |= {str(name): value for name, value in redis.config_get(*_CONFIG).items()}
    return facts


def _fatal_problem(facts: dict[str, Any], refused: list[str], store: Address | None) -> str | None:
    """`store` is None for the broker."""
    is_cluster = store is not None and store.is_cluster
    if int(str(facts.get("version", 7)).partition(".")[0]) < 7:
        return f"this is Redis {facts['version']}, and opsgym needs 7 or newer"
    if facts.get("mode") == "sentinel":
        return "this Redis is a sentinel. Name the primary"
    if facts.get("mode") == "cluster" and not is_cluster:
        remedy = f"Start the URL with {store.parts.scheme}+cluster://" if store else "Workers can run with no broker"
        return f"this Redis is a cluster. {remedy}"
    if facts.get("role") in ("slave", "replica") and not is_cluster:
        return "this Redis is a replica, which takes no writes. Name the primary"
    if refused:
        named = ", ".join(refused[:_MAX_COMMANDS_SHOWN]) + (" and more" if refused[_MAX_COMMANDS_SHOWN:] else "")
        scripting = " (scripting)" if {"SCRIPT LOAD", "EVALSHA"} >= {*refused} else ""
        return f"this Redis refuses {named}{scripting}. Give its user permission in the ACL, for opsgym's keys"
    if store and (policy := facts.get("maxmemory-policy", "noeviction")) != "noeviction":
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


def _replica_warnings(facts: dict[str, Any], address: Address) -> list[str]:
    if facts.get("role") != "master" or "connected_slaves" not in facts:
        return []
    if (count := len(replica_lags(facts))) < address.min_acks:
        remedy = "Add replicas, or lower min_acks in the URL"
        return [f"it has {count} replicas, so its episodes get 503 until it has {address.min_acks}. {remedy}"]
    if count and not address.max_acks:
        return ["with max_acks=0, no step waits for a replica, so a failover can lose answered steps"]
    if count and not address.min_acks:
        return [
            "a failover can lose the steps that are answered while no replica is connected. Put min_acks=1 in the URL"
        ]
    return []
