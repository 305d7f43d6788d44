"""`opsgym replay`"""

import sys
from functools import cache, partial
from itertools import islice
from typing import Annotated

import typer

from opsgym.errors import InvalidInput, NotFound, OpsgymError
from opsgym_cli.options import NO_MATCH, AsJson, ConfigFile, EpisodeFilters, ServerUrl, with_flag_groups


@with_flag_groups
def replay(
    filters: EpisodeFilters,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="All that match the filters if omitted.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="The most episodes to replay, newest first.")] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
    server: ServerUrl = None,
) -> None:
    """Replay stored episodes and report any difference. With --config, regrade them too. Nothing is saved."""
    from pydantic_core import to_json

    from opsgym_cli import config_files
    from opsgym_cli.connect import connect
    from opsgym_cli.replay import replay_episode, show_results

    if ids and filters.given():
        raise InvalidInput("invalid_query", "Give episode ids or filters, not both.")
    overrides = cache(partial(config_files.read_for_regrading, config))
    with connect(server) as client:
        chosen = islice(ids or (each.id for each in client.walk(client.episodes, **filters.given())), limit)
        results = [replay_episode(record, overrides(record.env)) for record in map(client.episode, chosen)]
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
        show_results(results)
    if failed := sum(each.status != "same" for each in results):
        raise OpsgymError("drift", f"{failed:,} of {len(results):,} episodes did not replay as they are stored.")
