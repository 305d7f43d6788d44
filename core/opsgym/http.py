"""What every httpx client of opsgym has in common."""

import ipaddress
from typing import Any

import httpx


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def client_settings(url: str) -> dict[str, Any]:
    """For a client that any number of threads or tasks can share, for requests to `url`'s host."""
    return {
        "limits": httpx.Limits(max_connections=None, max_keepalive_connections=None),
        "trust_env": not is_loopback(httpx.URL(url).host),  # a proxy cannot reach our loopback
    }
