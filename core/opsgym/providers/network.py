"""Reads the variables that say how to reach a model's endpoint: its proxy, and the authorities to trust."""

import ipaddress
import os
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

from opsgym.http import is_loopback
from opsgym.providers.errors import ConfigurationError

_CURL_PROXY_PORT = 1080


def client_options(url: str) -> dict[str, Any]:
    """The arguments of an HTTP client that reaches `url`."""
    proxy = proxy_for(url)
    uses_tls = any(each and each.lower().startswith("https:") for each in (url, proxy))
    # An empty context trusts nobody, and saves loading the authorities.
    context = _ssl_context() if uses_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return {"proxy": proxy, "verify": context, "trust_env": False}


def proxy_for(url: str) -> str | None:
    """Reads the proxy variables as curl does, except that the loopback address is always reached directly."""
    address, proxies = urlsplit(url), getproxies()
    host, proxy = address.hostname or "", proxies.get(address.scheme) or proxies.get("all")
    if not proxy or is_loopback(host) or proxy_bypass(address.netloc.rpartition("@")[2]):
        return None
    for network in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return None
    with suppress(ValueError):
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if parts.hostname and parts.scheme in ("http", "https"):
            port = f":{_CURL_PROXY_PORT}" if parts.port is None and "://" not in proxy else ""
            return f"{parts.scheme}://{parts.netloc}{port}"
    # The value is not repeated, since it may hold a password.
    raise ConfigurationError("bad_network_setting", f"{address.scheme}_proxy or all_proxy must name an HTTP proxy.")


def _ssl_context() -> ssl.SSLContext:
    name = "SSL_CERT_FILE"
    try:
        context = httpx.create_ssl_context()  # it reads SSL_CERT_FILE and SSL_CERT_DIR
        for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
            if path := os.environ.get(name):
                context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))  # noqa: PTH112
    except OSError as error:
        raise ConfigurationError("bad_network_setting", f"{name} names no readable certificates: {error}") from None
    return context
