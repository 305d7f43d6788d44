"""The routes that list, aggregate, export and delete stored episodes."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from opsgym import registry
from opsgym.api import history as api
from opsgym.api.analytics import Aggregates, Deletion, Failures, Leaderboard
from opsgym.api.scores import UNEXPLAINED
from opsgym.choices import DATASET_TASK
from opsgym.errors import InvalidInput
from opsgym_gateway.auth import FullKey
from opsgym_gateway.context import context_of
from opsgym_gateway.exports.formats import FORMATS, export
from opsgym_gateway.exports.streaming import BUDGET, ExportResponse
from opsgym_gateway.http.openapi import query_of, text_reply
from opsgym_gateway.http.parsing import read_query, reply
from opsgym_gateway.judgings import resolve_judge
from opsgym_storage.analytics.aggregates import aggregate, failures
from opsgym_storage.analytics.leaderboards import leaderboard
from opsgym_storage.sql import deletion
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.episodes import History
from opsgym_storage.sql.filters import Selection
from opsgym_storage.sql.rows import ERRORS

QueryT = TypeVar("QueryT", bound=api.PlayedFilter)

router = APIRouter(prefix="/v1", tags=["history"])


@router.get("/episodes", response_model=api.EpisodePage, openapi_extra=query_of(api.PageQuery))
def list_episodes(request: Request, caller: FullKey) -> Response:
    """Stored episodes, newest first unless `sort` says otherwise."""
    history, query = context_of(request).history, _read_filters(request, caller.project, api.PageQuery)
    page = history.page(caller.project, query, hide_private=caller.visitor)
    if not page.items:
        _check_filter_names(history, caller.project, query)
    return reply(page)


@router.delete("/episodes", response_model=Deletion, openapi_extra=query_of(api.DeleteQuery))
def delete_episodes(request: Request, caller: FullKey) -> Response:
    """Count the matching episodes, and with `confirm` delete them. An evaluation is deleted whole or not at all."""
    # A blank filter, as from an unset shell variable, is an error, because ignoring it would delete more.
    context, query = context_of(request), _read_filters(request, caller.project, api.DeleteQuery, keep_blanks=True)
    result = deletion.delete_episodes(context.database, caller.project, query)
    if not (result.episodes or result.kept_active or result.kept_partial):
        _check_filter_names(context.history, caller.project, query)
    return reply(result)


@router.get("/aggregates", response_model=Aggregates, openapi_extra=query_of(api.GroupQuery))
def get_aggregates(request: Request, caller: FullKey) -> Response:
    """Scores, usage and endings for each group of episodes."""
    return _summarise(request, caller.project, api.GroupQuery, partial(aggregate, hide_private=caller.visitor))


@router.get("/failures", response_model=Failures, openapi_extra=query_of(api.GroupQuery))
def get_failures(request: Request, caller: FullKey) -> Response:
    """For each group of episodes, the causes of its lost score, the errors that it met and the terms of its grades."""
    return _summarise(request, caller.project, api.GroupQuery, partial(failures, hide_private=caller.visitor))


@router.get("/leaderboard", response_model=Leaderboard, openapi_extra=query_of(api.LeaderboardQuery))
def get_leaderboard(request: Request, caller: FullKey) -> Response:
    """Evaluated agents, ranked on fixed scenarios."""
    return _summarise(request, caller.project, api.LeaderboardQuery, _public_boards if caller.visitor else leaderboard)


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses=text_reply(*(each.media_type for each in FORMATS.values())),
    openapi_extra=query_of(api.ExportQuery),
)
def export_episodes(request: Request, caller: FullKey) -> Response:
    """A stream of episodes in `format`, or of a training set. An error midway breaks the connection."""
    query = _read_filters(request, caller.project, api.ExportQuery).resolved()
    name = "rows.csv" if query.format == "rows" else f"episodes.{query.format}"
    headers = {
        "Content-Type": FORMATS[query.format].media_type,
        "Content-Disposition": f'attachment; filename="{name}"',
    }
    history, selection = context_of(request).history, Selection(caller.project, query, hide_private=caller.visitor)
    parts = export(history, selection, query, lambda: _check_filter_names(history, caller.project, query))
    return ExportResponse(BUDGET, caller.project, parts, headers)


def _public_boards(database: Database, project: str, query: api.LeaderboardQuery, most: int) -> Leaderboard:
    """A board reveals no private scenario, but the rules of a dataset's board hold its labels and its policy."""
    found = leaderboard(database, project, query, most)
    boards = [board for board in found.items if DATASET_TASK not in board.tasks]
    return Leaderboard(items=boards, rules={board.rules: found.rules[board.rules] for board in boards})


def _read_filters(request: Request, project: str, model: type[QueryT], *, keep_blanks: bool = False) -> QueryT:
    return resolve_judge(context_of(request), project, read_query(request, model, keep_blanks=keep_blanks))


def _summarise(
    request: Request, project: str, model: type[QueryT], summarise: Callable[[Database, str, QueryT, int], Any]
) -> Response:
    context, query = context_of(request), _read_filters(request, project, model)
    answer = summarise(context.database, project, query, context.settings.max_page_size)
    if not answer.items:
        _check_filter_names(context.history, project, query)
    return reply(answer)


def _check_filter_names(history: History, project: str, query: api.PlayedFilter) -> None:
    """Raise for a misspelt task, tool, error or cause, which must not look like an empty result.

    It runs only after a query has found nothing, so that names known only to the history still match.
    """
    environments = [registry.find(name) for name in ([query.env] if query.env else registry.names())]
    tasks = [*(task for each in environments for task in each.tasks), DATASET_TASK]
    if query.task and query.task not in tasks:
        raise InvalidInput.unknown("task", query.task, tasks)
    if not isinstance(query, api.EpisodeFilter):
        return
    if query.tool:
        offered = [tool for each in environments for task in each.tasks for tool in each(task).tool_names]
        _require_known("tool", query.tool, [*offered, *history.names(project, "tool")])
    if query.error:
        # No environment lists its reward terms, so a penalty's name is known only from stored episodes.
        _require_known("error", query.error, [*ERRORS, *history.names(project, "error")])
    if query.cause:
        _require_known("cause", query.cause, [*history.names(project, "cause"), UNEXPLAINED])


def _require_known(kind: str, given: list[str], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise InvalidInput.unknown(kind, name, dict.fromkeys(known))
