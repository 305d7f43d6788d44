"""/v1/evaluations, and the route by which workers open their trials."""

import asyncio

from fastapi import APIRouter, Request, Response

from opsgym.errors import NotFound
from opsgym.overrides import merged
from opsgym.wire.evaluations import Evaluation, NewEvaluation, OpenTrial
from opsgym_gateway.bodies import documented, read, reply
from opsgym_gateway.context import context_of
from opsgym_gateway.guards import FullKey, Worker
from opsgym_gateway.submit import submit

router = APIRouter(tags=["evaluations"])


@router.post("/v1/evaluations", status_code=202, response_model=Evaluation, openapi_extra=documented(NewEvaluation))
async def submit_evaluation(request: Request, caller: FullKey) -> Response:
    """Queue `tasks` x `episodes` x `trials` episodes for an agent."""
    context, body = context_of(request), await read(request, NewEvaluation)
    body = body.replace(config=merged(context.configs.get(body.env, {}), body.config))
    evaluation_id = await asyncio.to_thread(submit, caller.project, body, context.evaluations, context.settings)
    return reply(await asyncio.to_thread(context.evaluations.get, caller.project, evaluation_id), 202)


@router.get("/v1/evaluations/{id}", response_model=Evaluation)
def get_evaluation(id: str, request: Request, caller: FullKey) -> Response:
    """An evaluation's status, counts and scores so far."""
    if id.isalnum() and (evaluation := context_of(request).evaluations.get(caller.project, id)):
        return reply(evaluation)
    raise NotFound("unknown_evaluation", f"There is no evaluation {id[:80]!r}.")


@router.put("/internal/trials/{id}", include_in_schema=False)
async def open_trial(id: str, request: Request, caller: Worker) -> Response:
    return reply(await context_of(request).starts.open_trial(caller, id, await read(request, OpenTrial)))
