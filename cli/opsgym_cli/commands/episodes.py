"""`opsgym episodes`"""

from typing import Annotated, get_args

import typer

from opsgym.choices import Dimension
from opsgym.errors import NotFound
from opsgym_cli.filters import Filters, Order
from opsgym_cli.groups import grouped
from opsgym_cli.options import AsJson, Cursor, PageSize, Url

app = typer.Typer(help="List, show, sum up and delete stored episodes.", no_args_is_help=True)

By = Annotated[
    list[str] | None, typer.Option(help=f"Group by these, and not by task,agent: {', '.join(get_args(Dimension))}.")
]


@app.command("list")
@grouped
def list_episodes(
    filters: Filters,
    sort: Order = "newest",
    limit: PageSize = 20,
    cursor: Cursor = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List finished episodes."""
    from opsgym_cli import display, terminal
    from opsgym_cli.connect import connect

    with connect(url) as client:
        page = client.episodes(**filters.given(), sort=sort, limit=limit, cursor=cursor)
    terminal.answer(page, display.episodes, as_json)


@app.command()
def show(
    episode_id: Annotated[str | None, typer.Argument(metavar="ID", help="The newest if omitted.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Show an episode step by step, with the model's conversation if it has one."""
    from opsgym_cli import display, terminal
    from opsgym_cli.connect import connect

    with connect(url) as client:
        if not episode_id:
            if not (newest := client.episodes(limit=1).items):
                raise NotFound(
                    "unknown_episode", "No episode is stored yet. `opsgym eval` and `opsgym play` make some."
                )
            episode_id = newest[0].id
        record = client.episode(episode_id)
    terminal.answer(record, display.episode, as_json)


@app.command()
@grouped
def aggregates(filters: Filters, by: By = None, as_json: AsJson = False, url: Url = None) -> None:
    """Sum up scores, steps and usage for each group of episodes."""
    from opsgym_cli import findings, terminal
    from opsgym_cli.connect import connect

    with connect(url) as client:
        result = client.aggregates(**filters.given(), by=_dimensions(by))
    terminal.answer(result, findings.aggregates, as_json)


@app.command()
@grouped
def failures(filters: Filters, by: By = None, as_json: AsJson = False, url: Url = None) -> None:
    """Show why each group of episodes lost score: each cause, what it cost, and an episode to look at."""
    from opsgym_cli import findings, terminal
    from opsgym_cli.connect import connect

    with connect(url) as client:
        result = client.failures(**filters.given(), by=_dimensions(by))
    terminal.answer(result, findings.failures, as_json)


@app.command()
@grouped
def delete(
    filters: Filters,
    everything: Annotated[bool, typer.Option("--all", help="Needed if no filter is given.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Delete them. Without this they are only counted.")] = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Delete stored episodes for good. An evaluation goes whole, if all of its episodes match, or not at all."""
    from opsgym_cli import findings, terminal
    from opsgym_cli.connect import connect

    with connect(url) as client:
        result = client.delete_episodes(**filters.given(), all=everything, confirm=yes)
    terminal.answer(result, findings.deletion, as_json)


def _dimensions(by: list[str] | None) -> list[str] | None:
    return [name.strip() for each in by for name in each.split(",")] if by else None
