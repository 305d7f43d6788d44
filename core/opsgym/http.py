"""The settings that opsgym's httpx clients share."""

import ipaddress
from typing import Any

import httpx


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def client_settings(url: str) -> dict[str, Any]:
    """Returns settings for a client of `url`'s host that any number of threads or tasks can share."""
    return {
        "limits": httpx.Limits(max_connections=None, max_keepalive_connections=None),
        "trust_env": not is_loopback(httpx.URL(url).host),  # a proxy cannot reach our loopback
    }
