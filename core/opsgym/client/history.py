"""The client's questions to the stored episodes. docs/history.md lists the filters that they share."""

from os import PathLike
from pathlib import Path
from typing import Any

from opsgym.client.call import Call, Sent, with_query
from opsgym.client.downloads import Destination
from opsgym.errors import InvalidInput
from opsgym.wire.findings import Aggregates, Deletion, Failures, Leaderboard
from opsgym.wire.history import DeleteQuery, EpisodePage, ExportQuery, GroupQuery, LeaderboardQuery, PageQuery


class HistoryCalls:
    @Sent
    def episodes(self, /, **filters: Any) -> Call[EpisodePage]:
        """A page of stored episodes, newest first unless `sort` says otherwise. `walk` goes through all pages."""
        return Call(EpisodePage.model_validate_json, "GET", with_query("/v1/episodes", PageQuery, filters))

    @Sent
    def aggregates(self, /, **filters: Any) -> Call[Aggregates]:
        """Scores for each group of episodes. `by` names what to group by, and defaults to task and agent."""
        path = with_query("/v1/aggregates", GroupQuery, filters)
        return Call(Aggregates.model_validate_json, "GET", path, slow=True)

    @Sent
    def failures(self, /, **filters: Any) -> Call[Failures]:
        """Where each group of episodes fails. It takes what `aggregates` takes."""
        return Call(Failures.model_validate_json, "GET", with_query("/v1/failures", GroupQuery, filters), slow=True)

    @Sent
    def leaderboard(self, /, **filters: Any) -> Call[Leaderboard]:
        """Evaluated agents, ranked on fixed scenarios. `split`, `task`, `seed` and `episodes` choose those."""
        path = with_query("/v1/leaderboard", LeaderboardQuery, filters)
        return Call(Leaderboard.model_validate_json, "GET", path, slow=True)

    @Sent
    def delete_episodes(self, /, **filters: Any) -> Call[Deletion]:
        """Count the episodes that would go, and with `confirm=True` delete them. No filter needs `all=True`."""
        if unset := [name for name, value in filters.items() if value is None or value in ([], ())]:
            detail = (
                f"{unset[0]} has no value. To leave a filter out would delete more, so that must be done on purpose."
            )
            raise InvalidInput("invalid_query", detail)
        return Call(Deletion.model_validate_json, "DELETE", with_query("/v1/episodes", DeleteQuery, filters), slow=True)

    @Sent
    def export(self, to: Destination, /, **filters: Any) -> Call[None]:
        """Write episodes to a path or a binary file, as `format` "jsonl", "csv", "sft" or "dpo".

        A path gets all of them or none. One that ends in .csv gets CSV by default.
        """
        if isinstance(to, str | PathLike) and Path(to).suffix.lower() == ".csv":
            filters["format"] = filters.get("format") or "csv"
        path = with_query("/v1/export", ExportQuery, filters | {"end_mark": True})
        return Call(lambda _: None, "GET", path, slow=True, into=to)
