"""`opsgym replay`"""

import sys
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from pydantic_core import to_json

from opsgym import registry
from opsgym.errors import InvalidInput, NotFound, OpsgymError
from opsgym.types import Json
from opsgym_cli.filters import NO_MATCH, filtered
from opsgym_cli.options import AsJson, ConfigFile, Url


@filtered()
def replay(
    filters: Json,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="All that match if omitted.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the newest so many.")] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Play stored episodes again and report any drift. With --config, regrade them too. Nothing stored changes."""
    from opsgym_cli import replays
    from opsgym_cli.connect import connect

    if ids and filters:
        raise InvalidInput("invalid_query", "Give episode ids or filters, not both.")
    overrides = cache(partial(_overrides, config))
    with connect(url) as client:
        chosen = islice(ids or (each.id for each in client.walk(client.episodes, **filters)), limit)
        results = [replays.replay(record, overrides(record.env)) for record in map(client.episode, chosen)]
    if not results:
        raise NotFound("unknown_episode", NO_MATCH)
    if config and (left_out := sorted({each.env for each in results if overrides(each.env) is None})):
        detail = f"{config} sets nothing for {', '.join(left_out)}"
        if all(each.env in left_out for each in results):
            raise InvalidInput("invalid_config", f"{detail}, so there is nothing to regrade.")
        print(f"{detail}. Those episodes are replayed, and not regraded.", file=sys.stderr)
    if as_json:
        print(to_json({"items": results}).decode())
    else:
        replays.show(results)
    if failed := sum(each.status != "same" for each in results):
        raise OpsgymError("drift", f"{failed:,} of {len(results):,} episodes did not replay as they are stored.")


def _overrides(path: Path | None, env: str) -> Json | None:
    """None if the file sets nothing for this environment."""
    from opsgym_cli import files

    if path is None or env not in registry.names():
        return None
    with files.blamed_on(path):
        is_flat = files.read_mapping(path).keys().isdisjoint(registry.names())
    try:
        return files.read_config(path, env) or None
    except InvalidInput as error:
        if not is_flat:
            raise
        advice = "Choose one environment's episodes with --env, or indent the keys under its name."
        raise InvalidInput(
            error.code, f"{error} It was read for an episode of {env}. {advice}", error.choices
        ) from None
