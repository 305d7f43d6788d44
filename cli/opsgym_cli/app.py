"""Registers the commands, and loads `.env` before any of them runs."""

import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import typer

import opsgym
from opsgym_cli.commands import (
    audit,
    compare,
    datasets,
    episodes,
    evaluate,
    evaluations,
    history,
    judge,
    keys,
    play,
    replay,
    servers,
    space,
    train,
)
from opsgym_cli.repeated_flags import CheckedGroup


class _Commands(CheckedGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Gives a bare `--fail-if-worse` its default, because Typer has no flags whose value is optional."""
        filled = [
            f"{word}=0" if word == "--fail-if-worse" and not re.fullmatch(r"-?\d*\.?\d+", following) else word
            for word, following in pairwise([*args, ""])
        ]
        return super().resolve_command(ctx, filled)


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"opsgym {opsgym.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Business-operations environments for testing and training LLM agents."""
    from opsgym_cli import env_vars

    if (path := Path(".env")).is_file():
        env_vars.load_dotenv(path)
    # These override Celery's settings, so a worker could take tasks from another project's broker.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    env_vars.warn_of_misspellings()


app.command()(servers.serve)
app.command()(play.play)
app.command("eval")(evaluate.evaluate)
app.add_typer(evaluations.app, name="evaluations")
app.command()(compare.compare)
app.add_typer(datasets.app, name="datasets")
app.command()(judge.judge)
app.add_typer(judge.app, name="judgings")
app.command()(history.leaderboard)
app.add_typer(episodes.app, name="episodes")
app.command()(history.export)
app.add_typer(train.app, name="train")
app.command()(replay.replay)
app.command()(audit.audit)
app.add_typer(keys.app, name="keys", rich_help_panel="Deployment")
for command in (servers.migrate, servers.gateway, servers.service, servers.worker, space.space):
    app.command(rich_help_panel="Deployment")(command)
