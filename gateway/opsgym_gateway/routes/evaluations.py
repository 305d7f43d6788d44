"""/v1/evaluations and /v1/compare, and the route by which workers open their trials."""

import asyncio
from contextlib import suppress

from fastapi import APIRouter, Request, Response

from opsgym.api.evaluations import (
    ACTIVE,
    Caps,
    Evaluation,
    EvaluationFilter,
    EvaluationPage,
    NewEvaluation,
    OpenTrial,
    StopReason,
)
from opsgym.api.scores import CompareQuery, Comparison
from opsgym.errors import OpsgymError, Unavailable
from opsgym.validation import storable
from opsgym_gateway import evaluations
from opsgym_gateway.auth import Caller, FullKey, FullKeyOrVisitor, Worker
from opsgym_gateway.context import Context, context_of
from opsgym_gateway.http.openapi import IDEMPOTENT, body_of, query_of
from opsgym_gateway.http.parsing import read, read_query, reply
from opsgym_storage.analytics.comparisons import compare

router = APIRouter(tags=["evaluations"])


@router.post(
    "/v1/evaluations", status_code=202, response_model=Evaluation, openapi_extra=body_of(NewEvaluation) | IDEMPOTENT
)
async def submit_evaluation(request: Request, caller: FullKeyOrVisitor) -> Response:
    """Queue `tasks` x `episodes` x `trials` episodes for an agent. The same `Idempotency-Key` gets the same one."""
    context, body, key = context_of(request), await read(request, NewEvaluation), request.headers.get("idempotency-key")
    caller.require_split(body.split)
    caller.require_dataset(body.dataset)
    if body.external:
        body = body.replace(external=body.external.replace(visitor=caller.visitor))
    elif context.settings.models.keys() & body.agents:
        caller.require_key("Evaluating a model")
    evaluation_id = await asyncio.to_thread(evaluations.submit, context, caller.project, body, key)
    return reply(await _read_evaluation(context, caller, evaluation_id), 202)


@router.get("/v1/evaluations", response_model=EvaluationPage, openapi_extra=query_of(EvaluationFilter))
def list_evaluations(request: Request, caller: FullKey) -> Response:
    """Evaluations, newest first, without their scores."""
    return reply(context_of(request).reports.page(caller.project, read_query(request, EvaluationFilter)))


@router.get("/v1/evaluations/{id}", response_model=Evaluation)
async def get_evaluation(id: str, request: Request, caller: FullKey) -> Response:
    """An evaluation's status, counts and scores so far."""
    return reply(await _read_evaluation(context_of(request), caller, storable(id)))


@router.post(
    "/v1/evaluations/{id}/cancel", response_model=Evaluation, openapi_extra=body_of(StopReason, required=False)
)
async def cancel_evaluation(id: str, request: Request, caller: FullKey) -> Response:
    """Stop an evaluation within about a second. Its results are kept. One that has ended keeps its status."""
    context, why = context_of(request), await read(request, StopReason)
    found, _ = await asyncio.to_thread(context.reports.plan, caller.project, storable(id))
    await asyncio.to_thread(
        context.evaluations.cancel, found.id, OpsgymError(why.error_code, why.error) if why.error else None
    )
    return reply(await _read_evaluation(context, caller, found.id))


@router.post(
    "/v1/evaluations/{id}/resume",
    status_code=202,
    response_model=Evaluation,
    openapi_extra=body_of(Caps, required=False),
)
async def resume_evaluation(id: str, request: Request, caller: FullKey) -> Response:
    """Run the missing and errored trials, each from its last step. A cap replaces the old one; null removes it."""
    context = context_of(request)
    await asyncio.to_thread(evaluations.resume, context, caller.project, storable(id), await read(request, Caps))
    return reply(await _read_evaluation(context, caller, id), 202)


@router.get("/v1/compare", response_model=Comparison, openapi_extra=query_of(CompareQuery))
def compare_evaluations(request: Request, caller: FullKey) -> Response:
    """How B differs from A on their shared scenarios. Each is an evaluation's id, or an agent's name for its newest."""
    context, sides = context_of(request), read_query(request, CompareQuery)
    comparison = compare(
        context.database, caller.project, sides.a, sides.b, context.settings.max_page_size, sides.margin
    )
    for side in (comparison.a, comparison.b) if caller.visitor else ():
        evaluation, _ = context.reports.plan(caller.project, side.evaluation)
        caller.require_split(evaluation.split)
        caller.require_dataset(evaluation.dataset)
    return reply(comparison)


@router.put("/internal/trials/{id}", include_in_schema=False)
async def open_trial(id: str, request: Request, caller: Worker) -> Response:
    return reply(await context_of(request).episodes.open_trial(caller, id, await read(request, OpenTrial)))


async def _read_evaluation(context: Context, caller: Caller, evaluation_id: str) -> Evaluation:
    evaluation = await asyncio.to_thread(context.reports.get, caller.project, evaluation_id)
    caller.require_split(evaluation.split)  # the messages of its causes quote its scenarios
    caller.require_dataset(evaluation.dataset)
    with suppress(Unavailable):  # the scores can be read while Redis is down
        for model in evaluation.models if evaluation.status in ACTIVE and not evaluation.external else ():
            if slowdown := await context.endpoint_limits.slowdown(model):
                evaluation.slowed[model] = slowdown
    return evaluation
