"""`opsgym leaderboard` and `opsgym export`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from opsgym.choices import Actions, Format
from opsgym_cli.options import AsJson, EpisodeFilters, Order, RunFilters, ServerUrl, with_flag_groups


@with_flag_groups
def leaderboard(
    filters: RunFilters,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="Rank on this many seeds, from --seed or 0, instead of 20, 40, 80...")
    ] = None,
    as_json: AsJson = False,
    server: ServerUrl = None,
) -> None:
    """Rank evaluated agents on fixed scenarios, in the test split unless --split names another."""
    from opsgym_cli.connect import connect
    from opsgym_cli.render import analytics, terminal

    with connect(server) as client:
        result = client.leaderboard(**filters.given(), episodes=episodes)
    terminal.show_or_dump(result, analytics.show_leaderboard, as_json)


@with_flag_groups
def export(
    filters: EpisodeFilters,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write to this .jsonl, .csv or .parquet file, not standard output."),
    ] = None,
    format: Annotated[
        Format | None,
        typer.Option(help="Whole episodes, a row each, or a training set. By default jsonl, or --output's suffix."),
    ] = None,
    actions: Annotated[Actions | None, typer.Option(help="For sft and dpo: tool calls (the default) or JSON.")] = None,
    with_errored: Annotated[
        bool, typer.Option("--with-errored", help="Include errored episodes, which have no score.")
    ] = False,
    sort: Order = "newest",
    limit: Annotated[int | None, typer.Option(min=1, help="The most episodes to export.")] = None,
    server: ServerUrl = None,
) -> None:
    """Write stored episodes as JSONL, CSV, Parquet or ATIF trajectories, or as chats for TRL's SFT and DPO trainers.

    sft holds only successes with no invalid step, unless --success, --failure, --cause or a score filter is given.
    """
    from opsgym_cli.connect import connect

    if format == "parquet" and not output and sys.stdout.isatty():
        raise typer.BadParameter("Parquet is binary, so name a file with --output")
    settings = {"format": format, "actions": actions, "with_errored": with_errored, "sort": sort, "limit": limit}
    with connect(server) as client:
        client.export(output or sys.stdout.buffer, **filters.given(), **settings)
