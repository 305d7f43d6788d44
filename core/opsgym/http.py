"""The one way that opsgym opens an httpx client."""

from typing import Any

import httpx


def client_for(url: str, **settings: Any) -> httpx.Client:
    """A client that any number of threads can share, for requests to `url`'s host."""
    return httpx.Client(
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=None),
        trust_env=httpx.URL(url).host not in ("127.0.0.1", "localhost", "::1"),  # a proxy cannot reach our loopback
        **settings,
    )
