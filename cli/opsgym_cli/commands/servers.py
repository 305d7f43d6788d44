"""`opsgym serve`, which runs everything, and `migrate`, `gateway`, `service` and `worker`, for a deployment."""

import logging
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from opsgym_cli.options import ConfigFile, Host, Port

if TYPE_CHECKING:
    from opsgym.settings import Settings
    from opsgym_gateway.context import GatewayOptions

RootEnv = Annotated[str | None, typer.Option(help="Also serve this environment's OpenEnv routes at the root.")]
Open = Annotated[
    bool,
    typer.Option(
        "--open",
        help="Let callers with no key play and read, on any address. They cannot delete, cancel or use models.",
    ),
]
MetricsPort = Annotated[int | None, typer.Option(min=0, max=65535, help="Serve /health and /metrics on this port.")]

NEEDS = {
    "gateway": ("redis_url", "database_url", "worker_token"),
    "service": ("service_token",),
    "worker": ("redis_url", "database_url", "gateway_url", "worker_token"),
}


def _start_up(command: str, *, role: str = "", is_open: bool = False) -> "Settings":
    """Loads and checks the settings, and sets up the log, whose lines name the `role`."""
    from opsgym.settings import Settings
    from opsgym_cli.server import logs
    from opsgym_services import tracing

    settings = Settings.load()
    logs.configure(role or command, settings.log_format, settings.log_level)
    tracing.start(role or command)
    for name in NEEDS.get(command, ()):
        settings.require(name)
    return settings.model_copy(update={"access": "open"}) if is_open else settings


def _gateway_options(env: str | None, config: Path | None) -> "GatewayOptions":
    from opsgym import registry
    from opsgym_cli import config_files
    from opsgym_gateway.context import GatewayOptions

    if env:
        registry.find(env)
    return GatewayOptions(root_env=env, configs=config_files.read_configs(config, env))


def _finish_start_up(text: str, warnings: Iterable[str] = ()) -> None:
    from opsgym_cli.server import gc_tuning, logs

    gc_tuning.tune_gc()
    for warning in warnings:
        logging.getLogger(__name__).warning(warning)
    logs.announce(text)


def serve(
    host: Host = "127.0.0.1", port: Port = 8000, env: RootEnv = None, config: ConfigFile = None, is_open: Open = False
) -> None:
    """Run the whole server in this process."""
    from opsgym_cli.server import local, redis_checks, run

    settings, options = _start_up("serve", is_open=is_open), _gateway_options(env, config)
    warnings = redis_checks.check_redis(settings, "redis_url", "broker_url")
    with (
        suppress(KeyboardInterrupt),
        local.local_stack(settings, run.bind(host, port), options, lasting=True) as url,
    ):
        _finish_start_up(
            f"opsgym is serving {url}: open it in a browser. The API reference is at /docs. Ctrl-C stops it.", warnings
        )
        while True:
            time.sleep(0.2)  # a signal that comes just before a sleep, or goes to another thread, does not end it


def migrate() -> None:
    """Create the database's tables, or bring them up to date."""
    from opsgym_storage.sql import schema
    from opsgym_storage.sql.database import Database

    database = Database(_start_up("migrate"))
    print("Migrated the database." if schema.migrate(database) else "The database is up to date.")


def gateway(
    host: Host = "127.0.0.1", port: Port = 8000, env: RootEnv = None, config: ConfigFile = None, is_open: Open = False
) -> None:
    """Run a gateway. Start as many as you need."""
    from opsgym_cli.server import access, redis_checks, run
    from opsgym_gateway.app import create_app
    from opsgym_storage.sql import schema
    from opsgym_storage.sql.evaluations import SHARED

    settings = _start_up("gateway", is_open=is_open)
    warnings = redis_checks.check_redis(settings, "redis_url")
    options, listener = _gateway_options(env, config), run.bind(host, port)
    database = schema.open_database(settings, must_answer=False)
    app = create_app(access.resolve_access_mode(settings, database, listener), database, SHARED, options)
    _finish_start_up(f"The gateway is serving {run.url_of(listener)}", warnings)
    run.serve(app, listener, settings)


def service(
    name: Annotated[str, typer.Argument(help="tracking, inventory, crm, ticketing, or one that a package adds.")],
    host: Host = "127.0.0.1",
    port: Port = 8000,
) -> None:
    """Run one tool service."""
    from opsgym import registry
    from opsgym_cli.server import run
    from opsgym_services.app import create_app

    tools = registry.service_tools(name)
    settings = _start_up("service", role=name)
    app = create_app(name, tools, settings.require("service_token"))
    listener = run.bind(host, port)
    _finish_start_up(f"The {name} service is serving {run.url_of(listener)}")
    run.serve(app, listener, settings)


def worker(host: Host = "127.0.0.1", port: MetricsPort = None) -> None:
    """Run a Celery worker, which also runs the periodic jobs. Start as many as you need."""
    from opsgym_cli.server import redis_checks, run
    from opsgym_storage.sql import schema
    from opsgym_worker.app import create_status_app
    from opsgym_worker.app import run as run_worker

    settings = _start_up("worker")
    warnings = redis_checks.check_redis(settings, "redis_url", "broker_url")
    database = schema.open_database(settings, must_answer=False)
    with ExitStack() as parts:
        if port is not None:
            no_drain = settings.model_copy(update={"drain_seconds": 0})  # a worker has no sockets to wait for
            parts.enter_context(run.serve_in_thread(create_status_app(), run.bind(host, port), no_drain))
        run.raise_open_file_limit()
        limit = f", {settings.worker_concurrency} trials at a time" if settings.worker_concurrency else ""
        _finish_start_up(f"The worker is running{limit}", warnings)
        run_worker(settings, database)
