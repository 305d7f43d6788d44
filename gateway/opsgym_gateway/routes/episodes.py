"""/v1/episodes: starts, forks, steps, ends and reads one episode."""

from fastapi import APIRouter, Request, Response

from opsgym.api.episodes import (
    EndEpisode,
    EndReply,
    EpisodeRecord,
    Forks,
    NewEpisode,
    NewForks,
    NewStep,
    StartReply,
    StepReply,
)
from opsgym_gateway.auth import AnyKey, AnyKeyOrWorker, FullKey, FullKeyOrVisitor
from opsgym_gateway.context import context_of
from opsgym_gateway.http.openapi import IDEMPOTENT, body_of
from opsgym_gateway.http.parsing import read, reply

router = APIRouter(prefix="/v1/episodes", tags=["episodes"])


@router.post("", status_code=201, response_model=StartReply, openapi_extra=body_of(NewEpisode) | IDEMPOTENT)
async def start_episode(request: Request, caller: AnyKey) -> Response:
    """Start an episode. For an hour, the same `Idempotency-Key` gets the same episode."""
    key = request.headers.get("idempotency-key")
    return reply(await context_of(request).episodes.start(caller, await read(request, NewEpisode), key), 201)


@router.post(
    "/{id}/forks",
    status_code=201,
    response_model=Forks,
    openapi_extra=body_of(NewForks, required=False) | IDEMPOTENT,
)
async def fork_episode(id: str, request: Request, caller: FullKeyOrVisitor) -> Response:
    """Start new episodes from any step of a live or stored one. The parent does not change."""
    key = request.headers.get("idempotency-key")
    return reply(await context_of(request).episodes.fork(caller, id, await read(request, NewForks), key), 201)


@router.post("/{id}/steps", response_model=StepReply, openapi_extra=body_of(NewStep))
async def step_episode(id: str, request: Request, caller: AnyKeyOrWorker) -> Response:
    """Play an action. A repeat with the same `step` gets the original reply."""
    played = await context_of(request).episodes.step(caller, id, await read(request, NewStep))
    return reply(played.sent())


@router.post("/{id}/end", response_model=EndReply, openapi_extra=body_of(EndEpisode, required=False))
async def end_episode(id: str, request: Request, caller: AnyKeyOrWorker) -> Response:
    """End an episode now and grade it. An episode that is already over keeps its ending."""
    return reply(await context_of(request).episodes.end(caller, id, await read(request, EndEpisode)))


@router.get("/{id}", response_model=EpisodeRecord)
async def get_episode(id: str, request: Request, caller: FullKey) -> Response:
    """An episode with its steps, live or stored."""
    record = await context_of(request).reader.get(caller, id)
    return reply(record.redacted())
