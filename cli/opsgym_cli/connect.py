"""How a command reaches a gateway: the one at `--url`, or its own for as long as it runs."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from opsgym.client import Client
from opsgym.settings import Settings
from opsgym_cli.options import Server

_PATIENCE = 5


@contextmanager
def connect(server: Server | None, settings: Settings | None = None, *, evaluates: bool = False) -> Iterator[Client]:
    if server:
        # People have these to hand: OpenEnv's clients take one environment's URL, and OpenAI's take one with /v1.
        base_url = re.sub(r"(?<!/)(/envs/[^/]+(/.*)?|/v1/?)$", "", server.url.strip())
        with Client(base_url, patience=_PATIENCE) as client:
            yield client
        return

    from opsgym_cli.server import local, redis_checks, run
    from opsgym_gateway.context import GatewayOptions

    # Whoever can open the stores needs no key, so the command makes up one that only it knows.
    key = secrets.token_hex(16)
    settings = (settings or Settings.load()).model_copy(update={"access": "keys"})
    if evaluates:
        redis_checks.check_redis(settings, "redis_url", "broker_url")
    listener = run.bind("127.0.0.1", 0)
    with (
        local.local_stack(
            settings, listener, GatewayOptions(operator_key=key), lasting=False, evaluates=evaluates
        ) as own,
        Client(own, api_key=key, patience=_PATIENCE) as client,
    ):
        yield client
