"""`opsgym episodes`"""

from typing import TYPE_CHECKING, Annotated, get_args

import typer

from opsgym import registry
from opsgym.errors import NotFound
from opsgym.types import Json
from opsgym.wire.choices import Dimension
from opsgym_cli.filters import NO_MATCH, Order, filtered
from opsgym_cli.options import AsJson, Url

if TYPE_CHECKING:
    from opsgym.wire.episodes import EpisodeRecord

app = typer.Typer(help="List, show, sum up and delete stored episodes.", no_args_is_help=True)

By = Annotated[
    list[str] | None, typer.Option(help=f"Group by these, and not by task,agent: {', '.join(get_args(Dimension))}.")
]


@app.command("list")
@filtered()
def list_episodes(
    filters: Json,
    sort: Order = "newest",
    limit: Annotated[int, typer.Option(min=1, help="Episodes on a page.")] = 20,
    cursor: Annotated[str | None, typer.Option(help="Go on from an earlier page.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List finished episodes."""
    from opsgym_cli import display, terminal
    from opsgym_cli.connect import connect

    with connect(url) as client:
        page = client.episodes(**filters, sort=sort, limit=limit, cursor=cursor)
    if as_json:
        print(page.model_dump_json())
    elif not page.items:
        terminal.say(NO_MATCH)
    else:
        display.episodes(list(page.items))
        if page.next_cursor:
            terminal.say(f"For more, add --cursor {page.next_cursor}")


@app.command()
def show(
    episode_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="The newest if omitted.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Show an episode step by step, with the model's conversation if it has one."""
    from opsgym_cli import display
    from opsgym_cli.connect import connect

    with connect(url) as client:
        if not episode_id:
            if not (newest := client.episodes(limit=1).items):
                raise NotFound(
                    "unknown_episode", "No episode is stored yet. `opsgym eval` and `opsgym play` make some."
                )
            episode_id = newest[0].id
        record = client.episode(episode_id)
    if as_json:
        print(record.model_dump_json())
    else:
        display.episode(record, _opening(record))


@app.command()
@filtered()
def stats(filters: Json, by: By = None, as_json: AsJson = False, url: Url = None) -> None:
    """Sum up scores, steps and usage for each group of episodes."""
    from opsgym_cli import findings
    from opsgym_cli.connect import connect

    with connect(url) as client:
        result = client.aggregates(**filters, by=_dimensions(by))
    if as_json:
        print(result.model_dump_json())
    else:
        findings.aggregates(result)


@app.command()
@filtered()
def failures(filters: Json, by: By = None, as_json: AsJson = False, url: Url = None) -> None:
    """Show where each group of episodes fails: the errors that it met, and the parts of the grade that it lost."""
    from opsgym_cli import findings
    from opsgym_cli.connect import connect

    with connect(url) as client:
        result = client.failures(**filters, by=_dimensions(by))
    if as_json:
        print(result.model_dump_json())
    else:
        findings.failures(result)


@app.command()
@filtered()
def delete(
    filters: Json,
    everything: Annotated[bool, typer.Option("--all", help="Needed if no filter is given.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Delete them. Without this they are only counted.")] = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Delete stored episodes for good. An evaluation goes whole, if all of its episodes match, or not at all."""
    from opsgym_cli import findings
    from opsgym_cli.connect import connect

    with connect(url) as client:
        result = client.delete_episodes(**filters, all=everything, confirm=yes)
    if as_json:
        print(result.model_dump_json())
    else:
        findings.deletion(result)


def _dimensions(by: list[str] | None) -> list[str] | None:
    return [name.strip() for each in by for name in each.split(",")] if by else None


def _opening(record: "EpisodeRecord") -> str | None:
    """What the player was first told, unless a stored prompt says so, or these rules are not installed."""
    if record.steps and record.steps[0].turn and record.steps[0].turn.prompt:
        return None
    if record.env not in registry.names() or registry.find(record.env).version != record.version:
        return None
    env = registry.find(record.env)(record.task, record.config, record.options)
    return env.describe(record.first_observation, None)
