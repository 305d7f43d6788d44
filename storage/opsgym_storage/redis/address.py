"""Reads a Redis URL: whether it names a cluster, its nodes, and how many replicas must acknowledge a write."""

import re
import sys
from typing import NamedTuple, Self
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

from opsgym.errors import InvalidInput

_OWN_OPTIONS = ("addr", "min_acks", "max_acks")
_NODE = re.compile(r"([\w.-]+|\[[\w:.]+\]):\d{1,5}")


class Address(NamedTuple):
    parts: SplitResult  # without what redis-py would not understand
    is_cluster: bool
    nodes: list[str]  # each as host:port. On a cluster, these are asked where the others are
    min_acks: int
    max_acks: int

    @classmethod
    def of(cls, url: str) -> Self:
        parts = urlsplit(url)
        query, is_cluster = parse_qsl(parts.query), parts.scheme.endswith("+cluster")
        others = [value for name, value in query if name == "addr"]
        if others and not is_cluster:
            raise _bad_url("addr names another node of a cluster, so the URL must start with redis+cluster://")
        if not all(map(_NODE.fullmatch, others)):
            raise _bad_url("each addr must be one node, as host:port")
        if is_cluster and parts.path.strip("/") not in ("", "0"):
            raise _bad_url(f"a cluster has only database 0, and the URL ends with {parts.path}")
        most = _count(dict(query), "max_acks", sys.maxsize)
        least = _count(dict(query), "min_acks", min(most, int(is_cluster)))
        if least > most:
            raise _bad_url(f"min_acks is {least}, which is more than max_acks")
        rest = urlencode([(name, value) for name, value in query if name not in _OWN_OPTIONS])
        plain = parts._replace(scheme=parts.scheme.removesuffix("+cluster"), query=rest)
        return cls(plain, is_cluster, [parts.netloc.rpartition("@")[2], *others], least, most)

    def url(self, node: str) -> str:
        """A URL for redis-py, with the same credentials and TLS options for every node."""
        credentials, at, _ = self.parts.netloc.rpartition("@")
        return f"{self.parts.scheme}://{credentials}{at}{node}{self.parts.path}?{self.parts.query}"


def _count(options: dict[str, str], name: str, default: int) -> int:
    if not (text := options.get(name, str(default))).isdecimal():
        raise _bad_url(f"{name} must be a number of replicas, not {text!r}")
    return int(text)


def _bad_url(problem: str) -> InvalidInput:
    return InvalidInput("bad_setting", f"OPSGYM_REDIS_URL: {problem}.")
