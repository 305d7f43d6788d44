"""The `opsgym` command."""

import logging
import os
import sys
import threading
from contextlib import suppress

import typer

from opsgym.errors import OpsgymError
from opsgym_cli.commands import audit, episodes, evaluate, keys, play, replay, servers

app = typer.Typer(
    help="Business-operations environments for testing and training LLM agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(servers.serve)
app.command()(play.play)
app.command("eval")(evaluate.evaluate)
app.add_typer(episodes.app, name="episodes")
app.command()(replay.replay)
app.command()(audit.audit)
app.add_typer(keys.app, name="keys", rich_help_panel="Deployment")
for command in (servers.migrate, servers.gateway, servers.service, servers.worker):
    app.command(rich_help_panel="Deployment")(command)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    status: object = 0
    try:
        app()
    except OpsgymError as error:
        print(f"Error: {error}", file=sys.stderr)
        status = 1
    except SystemExit as stop:
        status = stop.code
    if threading.active_count() > 1 and isinstance(status, int):
        # All is saved. Python would now wait for pool threads, which may sit in a slow model call.
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    raise SystemExit(status)
