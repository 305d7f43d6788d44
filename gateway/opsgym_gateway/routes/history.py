"""The routes that question, export and delete stored episodes."""

from fastapi import APIRouter, Request, Response

from opsgym.wire.history import EpisodePage, PageQuery
from opsgym_gateway.bodies import reply
from opsgym_gateway.context import context_of
from opsgym_gateway.guards import FullKey
from opsgym_gateway.names import check_names
from opsgym_gateway.queries import documented_query, read_query

router = APIRouter(prefix="/v1", tags=["history"])


@router.get("/episodes", response_model=EpisodePage, openapi_extra=documented_query(PageQuery))
def list_episodes(request: Request, caller: FullKey) -> Response:
    """Stored episodes, newest first unless `sort` says otherwise."""
    history, query = context_of(request).history, read_query(request, PageQuery)
    page = history.page(caller.project, query)
    if not page.items:
        check_names(history, caller.project, query)
    return reply(page)
