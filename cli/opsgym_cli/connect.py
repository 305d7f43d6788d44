"""Connects a command to the gateway at `--url`, or starts a local one for as long as the command runs."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from opsgym.client import Client
from opsgym.settings import Settings
from opsgym_cli.options import Server
from opsgym_services import tracing

_RETRY_SECONDS = 5


@contextmanager
def connect(server: Server | None, settings: Settings | None = None, *, evaluates: bool = False) -> Iterator[Client]:
    tracing.start("cli")
    if server:
        # Users may paste an environment's URL, as OpenEnv's clients take, or one that ends in /v1.
        base_url = re.sub(r"(?<!/)(/envs/[^/]+(/.*)?|/v1/?)$", "", server.url.strip())
        with Client(base_url, patience=_RETRY_SECONDS) as client:
            yield client
        return

    from opsgym_cli.server import local, redis_checks, run
    from opsgym_gateway.context import GatewayOptions

    # A user who can open the database needs no API key. A one-off key keeps other users off this gateway.
    key = secrets.token_hex(16)
    settings = (settings or Settings.load()).model_copy(update={"access": "keys"})
    if evaluates:
        redis_checks.check_redis(settings, "redis_url", "broker_url")
    listener = run.bind("127.0.0.1", 0)
    with (
        local.local_stack(
            settings, listener, GatewayOptions(operator_key=key), lasting=False, evaluates=evaluates
        ) as url,
        Client(url, api_key=key, patience=_RETRY_SECONDS) as client,
    ):
        yield client
