"""`opsgym replay`"""

from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic_core import to_json

from opsgym.errors import InvalidInput, NotFound, OpsgymError
from opsgym.types import Json
from opsgym_cli.options import AsJson, ConfigFile, Url

if TYPE_CHECKING:
    from opsgym.client import Client


def replay(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="All that match if omitted.")] = None,
    env: Annotated[str | None, typer.Option(help="Only this environment.")] = None,
    task: Annotated[str | None, typer.Option(help="Only this task.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent.")] = None,
    evaluation: Annotated[str | None, typer.Option(help="Only this evaluation, by its id.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the newest so many.")] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Play stored episodes again and report any drift. With --config, regrade them too. Nothing stored changes."""
    from opsgym_cli import files, replays
    from opsgym_cli.connect import connect

    filters = {"env": env, "task": task, "agent": agent, "evaluation": evaluation}
    if ids and any(filters.values()):
        raise InvalidInput("invalid_query", "Give episode ids or filters, not both.")
    overrides = cache(partial(files.read_config, config))
    with connect(url) as client:
        records = map(client.episode, islice(ids or _matching(client, filters), limit))
        results = [replays.replay(record, overrides(record.env) if config else None) for record in records]
    if not results:
        raise NotFound("unknown_episode", "No stored episode matches. `opsgym eval` and `opsgym play` make some.")
    if as_json:
        print(to_json({"items": results}).decode())
    else:
        replays.show(results)
    if failed := sum(each.status != "same" for each in results):
        raise OpsgymError("drift", f"{failed:,} of {len(results):,} episodes did not replay as they are stored.")


def _matching(client: "Client", filters: Json) -> Iterator[str]:
    cursor = None
    while True:
        page = client.episodes(**filters, cursor=cursor)
        yield from (each.id for each in page.items)
        if (cursor := page.next_cursor) is None:
            return
