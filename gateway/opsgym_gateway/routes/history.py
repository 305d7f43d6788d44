"""The routes that question, export and delete stored episodes."""

from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from opsgym.api.analytics import Aggregates, Deletion, Failures, Leaderboard
from opsgym.api.history import (
    DeleteQuery,
    EpisodePage,
    ExportQuery,
    GroupQuery,
    LeaderboardQuery,
    PageQuery,
    PlayedFilter,
)
from opsgym_gateway.bodies import reply
from opsgym_gateway.context import context_of
from opsgym_gateway.export_budget import BUDGET, ExportResponse
from opsgym_gateway.exports import LAYOUTS, export
from opsgym_gateway.guards import FullKey
from opsgym_gateway.judgings import with_one_judge
from opsgym_gateway.names import check_names
from opsgym_gateway.openapi import query_of, text_reply
from opsgym_gateway.queries import read_query
from opsgym_storage.analytics.aggregates import aggregate, failures
from opsgym_storage.analytics.leaderboards import leaderboard
from opsgym_storage.sql import deletion
from opsgym_storage.sql.database import Database

QueryT = TypeVar("QueryT", bound=PlayedFilter)

router = APIRouter(prefix="/v1", tags=["history"])


@router.get("/episodes", response_model=EpisodePage, openapi_extra=query_of(PageQuery))
def list_episodes(request: Request, caller: FullKey) -> Response:
    """Stored episodes, newest first unless `sort` says otherwise."""
    history, query = context_of(request).history, _read(request, caller.project, PageQuery)
    page = history.page(caller.history, query)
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
    return _answer(request, caller.history, GroupQuery, aggregate)


@router.get("/failures", response_model=Failures, openapi_extra=query_of(GroupQuery))
def get_failures(request: Request, caller: FullKey) -> Response:
    """For each group of episodes, the causes of its lost score, the errors that it met and the terms of its grades."""
    return _answer(request, caller.history, GroupQuery, failures)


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
    return ExportResponse(BUDGET, caller.project, export(context_of(request).history, caller.history, query), headers)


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
