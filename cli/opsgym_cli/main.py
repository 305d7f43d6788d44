"""The `opsgym` command."""

import gc
import logging
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

import typer

from opsgym.errors import OpsgymError
from opsgym_cli.commands import (
    audit,
    episodes,
    evaluate,
    evaluations,
    history,
    keys,
    play,
    replay,
    servers,
    space,
    train,
)

app = typer.Typer(
    help="Business-operations environments for testing and training LLM agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(servers.serve)
app.command()(play.play)
app.command("eval")(evaluate.evaluate)
app.add_typer(evaluations.app, name="evaluations")
app.command()(evaluations.compare)
app.command()(history.leaderboard)
app.add_typer(episodes.app, name="episodes")
app.command()(history.export)
app.add_typer(train.app, name="train")
app.command()(replay.replay)
app.command()(audit.audit)
app.add_typer(keys.app, name="keys", rich_help_panel="Deployment")
for command in (servers.migrate, servers.gateway, servers.service, servers.worker, space.space):
    app.command(rich_help_panel="Deployment")(command)


def main() -> None:
    gc.set_threshold(20_000)  # at the default of 700, collecting slows both start-up and a busy server
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    status: object = 0
    try:
        if (path := Path(".env")).is_file():
            from opsgym_cli import dotenv_file

            dotenv_file.load(path)
        app()
    except OpsgymError as error:
        from opsgym_cli.terminal import plain

        print(f"Error: {plain(str(error))}", file=sys.stderr)
        status = 1
    except SystemExit as stop:
        status = stop.code
    if threading.active_count() > 1 and isinstance(status, int):
        # All is saved. Python would now wait for pool threads, which may sit in a slow model call.
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    raise SystemExit(status)
