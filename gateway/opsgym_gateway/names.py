"""A misspelt name in a filter must not read as "no results"."""

from opsgym import registry
from opsgym.api.history import EpisodeFilter, PlayedFilter
from opsgym.api.scores import UNEXPLAINED
from opsgym.errors import InvalidInput
from opsgym_storage.sql.episodes import History
from opsgym_storage.sql.rows import ERRORS


def check_names(history: History, project: str, query: PlayedFilter) -> None:
    """For a query that found nothing, so names that only the history knows still match."""
    environments = [registry.find(name) for name in ([query.env] if query.env else registry.names())]
    tasks = [task for each in environments for task in each.tasks]
    if query.task and query.task not in tasks:
        raise InvalidInput.unknown("task", query.task, tasks)
    if isinstance(query, EpisodeFilter) and query.tool:
        offered = [tool for each in environments for task in each.tasks for tool in each(task).tool_names]
        _require("tool", query.tool, [*offered, *history.names(project, "tool")])
    if isinstance(query, EpisodeFilter) and query.error:
        # No environment lists its reward terms, so a penalty is known once an episode has met it.
        _require("error", query.error, [*ERRORS, *history.names(project, "error")])
    if isinstance(query, EpisodeFilter) and query.cause:
        _require("cause", query.cause, [*history.names(project, "cause"), UNEXPLAINED])


def _require(kind: str, given: list[str], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise InvalidInput.unknown(kind, name, dict.fromkeys(known))
