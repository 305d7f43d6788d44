"""Tells a Redis that is wrongly set up, which stops a start, from one that is down, which is waited for."""

import logging
import ssl
from contextlib import suppress

from redis import Redis
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, RedisError, ResponseError
from redis.retry import Retry

from opsgym.errors import InvalidInput
from opsgym.settings import Settings

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 3
_MISTAKES = (AuthenticationError, ResponseError, ValueError, TypeError)  # the last two are of the URL's query
_TLS_MISTAKES = (ssl.SSLCertVerificationError, FileNotFoundError)


def check(settings: Settings, *names: str) -> None:
    """The Redis of each of these settings that is set."""
    for name in names:
        if url := getattr(settings, name):
            _check(name, url)


def _check(name: str, url: str) -> None:
    variable = f"OPSGYM_{name.upper()}"
    try:
        report = _report(url)
    except (RedisError, *_MISTAKES) as error:
        cause = str(error).rstrip(".")
        if isinstance(error, _MISTAKES) or isinstance(error.__context__, _TLS_MISTAKES):
            raise InvalidInput("bad_setting", f"{variable}: {cause}.") from None
        logger.warning("The Redis of %s is unavailable: %s. Starting without it.", variable, cause)
        return
    if name == "redis_url" and (flaw := _flaw(report)):
        raise InvalidInput("bad_setting", f"{variable}: {flaw}.")


def _report(url: str) -> dict[str, object]:
    patience = {"socket_timeout": _TIMEOUT_SECONDS, "socket_connect_timeout": _TIMEOUT_SECONDS}
    with Redis.from_url(url, protocol=2, retry=Retry(NoBackoff(), 0), **patience) as redis:
        redis.ping()
        with suppress(ResponseError):  # an ACL may withhold it
            return dict(redis.info())
    return {}


def _flaw(report: dict[str, object]) -> str | None:
    if int(str(report.get("redis_version", 7)).partition(".")[0]) < 7:
        return f"this is Redis {report['redis_version']}, and opsgym needs 7 or newer"
    if report.get("cluster_enabled"):
        return "this Redis is a cluster, and opsgym needs a single primary"
    if report.get("role") == "slave":
        return "this Redis is a replica, which takes no writes. Name the primary"
    if str(policy := report.get("maxmemory_policy")).startswith("allkeys"):
        return f"its maxmemory-policy is {policy}, which would evict live episodes. Set it to noeviction"
    return None
