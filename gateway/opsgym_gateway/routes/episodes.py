"""/v1/episodes: starts, forks, steps, ends and reads one episode."""

import asyncio

from fastapi import APIRouter, Request, Response

from opsgym.api import episodes as api
from opsgym.errors import Forbidden
from opsgym_gateway.auth import AnyKey, AnyKeyOrWorker, FullKey, FullKeyOrVisitor
from opsgym_gateway.context import context_of
from opsgym_gateway.http.admission import admission_of
from opsgym_gateway.http.openapi import IDEMPOTENT, body_of
from opsgym_gateway.http.parsing import read, reply

router = APIRouter(prefix="/v1/episodes", tags=["episodes"])


@router.post("", status_code=201, response_model=api.StartReply, openapi_extra=body_of(api.NewEpisode) | IDEMPOTENT)
async def start_episode(request: Request, caller: AnyKey) -> Response:
    """Start an episode. For an hour, the same `Idempotency-Key` gets the same episode."""
    key = request.headers.get("idempotency-key")
    start = context_of(request).episodes.start(caller, await read(request, api.NewEpisode), key)
    return reply(await admission_of(request).lockstep.run(start), 201)


@router.post(
    "/{id}/forks",
    status_code=201,
    response_model=api.Forks,
    openapi_extra=body_of(api.NewForks, required=False) | IDEMPOTENT,
)
async def fork_episode(id: str, request: Request, caller: FullKeyOrVisitor) -> Response:
    """Start new episodes from any step of a live or stored one. The parent does not change."""
    context, key = context_of(request), request.headers.get("idempotency-key")
    parent = await context.reader.snapshot(caller, id)
    evaluation = parent.metadata.evaluation if parent and not parent.progress.done else None
    is_external = await asyncio.to_thread(context.evaluations.is_external, evaluation) if evaluation else False
    if is_external:
        raise Forbidden("trial_episode", "An external agent's trial can be forked only after it has ended.")
    return reply(await context.episodes.fork(caller, id, await read(request, api.NewForks), key), 201)


@router.post("/{id}/steps", response_model=api.StepReply, openapi_extra=body_of(api.NewStep))
async def step_episode(id: str, request: Request, caller: AnyKeyOrWorker) -> Response:
    """Play an action. A repeat with the same `step` gets the original reply."""
    step = context_of(request).episodes.step(caller, id, await read(request, api.NewStep))
    return reply((await admission_of(request).lockstep.run(step)).sent())


@router.post("/{id}/end", response_model=api.EndReply, openapi_extra=body_of(api.EndEpisode, required=False))
async def end_episode(id: str, request: Request, caller: AnyKeyOrWorker) -> Response:
    """End an episode now and grade it. An episode that is already over keeps its ending."""
    return reply(await context_of(request).episodes.end(caller, id, await read(request, api.EndEpisode)))


@router.get("/{id}", response_model=api.EpisodeRecord)
async def get_episode(id: str, request: Request, caller: FullKey) -> Response:
    """An episode with its steps, live or stored."""
    record = await context_of(request).reader.get(caller, id)
    return reply(record.redacted())
