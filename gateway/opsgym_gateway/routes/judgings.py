"""/v1/judgings: has a model rate the prose of an evaluation's episodes."""

import asyncio

from fastapi import APIRouter, Request, Response

from opsgym.api.evaluations import Caps, Judging, NewJudging
from opsgym.validation import storable
from opsgym_gateway import judgings
from opsgym_gateway.auth import Caller, FullKey
from opsgym_gateway.context import Context, context_of
from opsgym_gateway.http.openapi import body_of
from opsgym_gateway.http.parsing import read, reply
from opsgym_storage.sql.judgings import Judgings

router = APIRouter(prefix="/v1", tags=["judgings"])


@router.post("/evaluations/{id}/judge", status_code=202, response_model=Judging, openapi_extra=body_of(NewJudging))
async def judge_evaluation(id: str, request: Request, caller: FullKey) -> Response:
    """Queue a judging of the evaluation's stored episodes. Repeating a judge and rubric resumes their judging."""
    context, body = context_of(request), await read(request, NewJudging)
    judging_id = await asyncio.to_thread(judgings.submit, context, caller.project, storable(id), body)
    return reply(await _read_judging(context, caller, judging_id), 202)


@router.get("/judgings/{id}", response_model=Judging)
async def get_judging(id: str, request: Request, caller: FullKey) -> Response:
    """A judging's status, counts and mean ratings so far."""
    return reply(await _read_judging(context_of(request), caller, storable(id)))


@router.post("/judgings/{id}/cancel", response_model=Judging)
async def cancel_judging(id: str, request: Request, caller: FullKey) -> Response:
    """Stop a judging within about a second. Its verdicts are kept."""
    context = context_of(request)
    found = await _read_judging(context, caller, storable(id))
    await asyncio.to_thread(context.evaluations.cancel, found.id)
    return reply(await _read_judging(context, caller, found.id))


@router.post(
    "/judgings/{id}/resume", status_code=202, response_model=Judging, openapi_extra=body_of(Caps, required=False)
)
async def resume_judging(id: str, request: Request, caller: FullKey) -> Response:
    """Rate the episodes that have no ratings yet. A cap replaces the old one; null removes it."""
    context = context_of(request)
    await asyncio.to_thread(judgings.resume, context, caller.project, storable(id), await read(request, Caps))
    return reply(await _read_judging(context, caller, id), 202)


async def _read_judging(context: Context, caller: Caller, judging_id: str) -> Judging:
    judging = await asyncio.to_thread(Judgings(context.database).get, caller.project, judging_id)
    caller.require_split(judging.split)
    return judging
