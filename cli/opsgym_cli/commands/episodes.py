"""`opsgym episodes`"""

from typing import Annotated, get_args

import typer

from opsgym.choices import Dimension
from opsgym.errors import NotFound
from opsgym_cli.options import AsJson, Cursor, EpisodeFilters, Order, PageSize, ServerUrl, with_flag_groups

app = typer.Typer(help="List, show, summarise and delete stored episodes.", no_args_is_help=True)

By = Annotated[
    list[str] | None, typer.Option(help=f"Group by these instead of task,agent: {', '.join(get_args(Dimension))}.")
]


@app.command("list")
@with_flag_groups
def list_episodes(
    filters: EpisodeFilters,
    sort: Order = "newest",
    limit: PageSize = 20,
    cursor: Cursor = None,
    as_json: AsJson = False,
    server: ServerUrl = None,
) -> None:
    """List finished episodes."""
    from opsgym_cli.connect import connect
    from opsgym_cli.render import episodes, terminal

    with connect(server) as client:
        page = client.episodes(**filters.given(), sort=sort, limit=limit, cursor=cursor)
    terminal.show_or_dump(page, episodes.show_episodes, as_json)


@app.command()
def show(
    episode_id: Annotated[str | None, typer.Argument(metavar="ID", help="The episode. The newest if omitted.")] = None,
    as_json: AsJson = False,
    server: ServerUrl = None,
) -> None:
    """Show an episode step by step, with the model's conversation if it has one."""
    from opsgym_cli.connect import connect
    from opsgym_cli.render import episodes, terminal

    with connect(server) as client:
        if not episode_id:
            if not (newest := client.episodes(limit=1).items):
                raise NotFound(
                    "unknown_episode", "No episode is stored yet. `opsgym eval` and `opsgym play` make some."
                )
            episode_id = newest[0].id
        record = client.episode(episode_id)
    terminal.show_or_dump(record, episodes.show_episode, as_json)


@app.command()
@with_flag_groups
def aggregates(filters: EpisodeFilters, by: By = None, as_json: AsJson = False, server: ServerUrl = None) -> None:
    """Summarise scores, steps and usage for each group of episodes."""
    from opsgym_cli.connect import connect
    from opsgym_cli.render import analytics, terminal

    with connect(server) as client:
        result = client.aggregates(**filters.given(), by=_dimensions(by))
    terminal.show_or_dump(result, analytics.show_aggregates, as_json)


@app.command()
@with_flag_groups
def failures(filters: EpisodeFilters, by: By = None, as_json: AsJson = False, server: ServerUrl = None) -> None:
    """Show why each group of episodes lost score: each cause, what it cost, and an episode to look at."""
    from opsgym_cli.connect import connect
    from opsgym_cli.render import analytics, terminal

    with connect(server) as client:
        result = client.failures(**filters.given(), by=_dimensions(by))
    terminal.show_or_dump(result, analytics.show_failures, as_json)


@app.command()
@with_flag_groups
def delete(
    filters: EpisodeFilters,
    everything: Annotated[bool, typer.Option("--all", help="Needed if no filter is given.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Delete them. Without this they are only counted.")] = False,
    as_json: AsJson = False,
    server: ServerUrl = None,
) -> None:
    """Delete stored episodes permanently. An evaluation's episodes are deleted only if all of them match."""
    from opsgym_cli.connect import connect
    from opsgym_cli.render import analytics, terminal

    with connect(server) as client:
        result = client.delete_episodes(**filters.given(), all=everything, confirm=yes)
    terminal.show_or_dump(result, analytics.show_deletion, as_json)


def _dimensions(by: list[str] | None) -> list[str] | None:
    return [name.strip() for each in by for name in each.split(",")] if by else None
