"""The client's questions to the stored episodes. docs/history.md lists the filters that they share."""

from os import PathLike
from pathlib import Path
from typing import Any, get_args

from opsgym.choices import Format
from opsgym.client.call import Call, Sent, with_query
from opsgym.client.downloads import Destination
from opsgym.errors import InvalidInput
from opsgym.wire.findings import Aggregates, Deletion, Failures, Leaderboard
from opsgym.wire.history import DeleteQuery, EpisodePage, ExportQuery, GroupQuery, LeaderboardQuery, PageQuery

_JSON_LINES = ("jsonl", "sft", "dpo")
_FORMATS = {".jsonl": _JSON_LINES, ".ndjson": _JSON_LINES, ".csv": ("csv",)}  # the first is the default
_NO_FORMAT = (".txt", ".out", ".tmp")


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
        """Why each group of episodes lost score. It takes what `aggregates` takes."""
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

        A path gets all of them or none. One that ends in .csv gets CSV, and one that names another format is refused.
        """
        if isinstance(to, str | PathLike):
            filters["format"] = _format_for(Path(to), filters.get("format"))
        path = with_query("/v1/export", ExportQuery, filters | {"end_mark": True})
        return Call(lambda _: None, "GET", path, slow=True, into=to)


def _format_for(path: Path, asked: str | None) -> str | None:
    """A file must hold what its name says. An ending with no letter in it, such as a date, says nothing."""
    suffix = path.suffix.lower()
    if suffix in _NO_FORMAT or not any(map(str.isalpha, suffix)):
        return asked
    if suffix not in _FORMATS:
        detail = f"Exports cannot be written as {suffix[:20]}. Name the file .jsonl, or .csv for a spreadsheet."
        raise InvalidInput("unknown_file_type", detail, list(_FORMATS))
    if asked in get_args(Format) and asked not in _FORMATS[suffix]:
        right = ".csv" if asked == "csv" else ".jsonl"
        raise InvalidInput("wrong_file_type", f"The {asked} format does not go in a {suffix} file. Name it {right}.")
    return asked or _FORMATS[suffix][0]
