"""The routes that list, aggregate, export and delete stored episodes."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from opsgym import registry
from opsgym.api.analytics import Aggregates, Deletion, Failures, Leaderboard
from opsgym.api.history import (
    DeleteQuery,
    EpisodeFilter,
    EpisodePage,
    ExportQuery,
    GroupQuery,
    LeaderboardQuery,
    PageQuery,
    PlayedFilter,
)
from opsgym.api.scores import UNEXPLAINED
from opsgym.errors import InvalidInput
from opsgym_gateway.auth import FullKey
from opsgym_gateway.context import context_of
from opsgym_gateway.exports.formats import LAYOUTS, export
from opsgym_gateway.exports.streaming import BUDGET, ExportResponse
from opsgym_gateway.http.openapi import query_of, text_reply
from opsgym_gateway.http.parsing import read_query, reply
from opsgym_gateway.judgings import with_one_judge
from opsgym_storage.analytics.aggregates import aggregate, failures
from opsgym_storage.analytics.leaderboards import leaderboard
from opsgym_storage.sql import deletion
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.episodes import History
from opsgym_storage.sql.filters import Selection
from opsgym_storage.sql.rows import ERRORS

QueryT = TypeVar("QueryT", bound=PlayedFilter)

router = APIRouter(prefix="/v1", tags=["history"])


@router.get("/episodes", response_model=EpisodePage, openapi_extra=query_of(PageQuery))
def list_episodes(request: Request, caller: FullKey) -> Response:
    """Stored episodes, newest first unless `sort` says otherwise."""
    history, query = context_of(request).history, _read(request, caller.project, PageQuery)
    page = history.page(caller.project, query, hide_private=caller.visitor)
    if not page.items:
        check_names(history, caller.project, query)
    return reply(page)


@router.delete("/episodes", response_model=Deletion, openapi_extra=query_of(DeleteQuery))
def delete_episodes(request: Request, caller: FullKey) -> Response:
    """Count the episodes that would go, and with `confirm` delete them. An evaluation goes whole or not at all."""
    # A filter that an unset shell variable left blank is refused, since to drop it would delete more.
    context, query = context_of(request), _read(request, caller.project, DeleteQuery, keep_blanks=True)
    result = deletion.delete_episodes(context.database, caller.project, query)
    if not (result.episodes or result.kept_active or result.kept_partial):
        check_names(context.history, caller.project, query)
    return reply(result)


@router.get("/aggregates", response_model=Aggregates, openapi_extra=query_of(GroupQuery))
def get_aggregates(request: Request, caller: FullKey) -> Response:
    """Scores, usage and endings for each group of episodes."""
    return _answer(request, caller.project, GroupQuery, partial(aggregate, hide_private=caller.visitor))


@router.get("/failures", response_model=Failures, openapi_extra=query_of(GroupQuery))
def get_failures(request: Request, caller: FullKey) -> Response:
    """For each group of episodes, the causes of its lost score, the errors that it met and the terms of its grades."""
    return _answer(request, caller.project, GroupQuery, partial(failures, hide_private=caller.visitor))


@router.get("/leaderboard", response_model=Leaderboard, openapi_extra=query_of(LeaderboardQuery))
def get_leaderboard(request: Request, caller: FullKey) -> Response:
    """Evaluated agents, ranked on fixed scenarios."""
    return _answer(request, caller.project, LeaderboardQuery, leaderboard)  # it shows no scenario


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses=text_reply(*(each.media_type for each in LAYOUTS.values())),
    openapi_extra=query_of(ExportQuery),
)
def export_episodes(request: Request, caller: FullKey) -> Response:
    """A stream of episodes as JSONL or CSV, or of a training set. A fault midway breaks the connection."""
    query = _read(request, caller.project, ExportQuery)
    headers = {
        "Content-Type": LAYOUTS[query.format].media_type,
        "Content-Disposition": f'attachment; filename="episodes.{query.format}"',
    }
    history, selection = context_of(request).history, Selection(caller.project, query, hide_private=caller.visitor)
    parts = export(history, selection, query, lambda: check_names(history, caller.project, query))
    return ExportResponse(BUDGET, caller.project, parts, headers)


def _read(request: Request, project: str, model: type[QueryT], *, keep_blanks: bool = False) -> QueryT:
    return with_one_judge(context_of(request), project, read_query(request, model, keep_blanks=keep_blanks))


def _answer(
    request: Request, project: str, model: type[QueryT], ask: Callable[[Database, str, QueryT, int], Any]
) -> Response:
    context, query = context_of(request), _read(request, project, model)
    answer = ask(context.database, project, query, context.settings.max_page_size)
    if not answer.items:
        check_names(context.history, project, query)
    return reply(answer)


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
