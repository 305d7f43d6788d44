"""/v1/claims: an external agent claims an evaluation's trials and plays them. A play-only key is enough."""

from fastapi import APIRouter, Request, Response

from opsgym.api import claims as api
from opsgym.api.episodes import EndReply
from opsgym_gateway.auth import AnyKey
from opsgym_gateway.claims import ClaimService
from opsgym_gateway.context import context_of
from opsgym_gateway.http.openapi import body_of
from opsgym_gateway.http.parsing import read, reply

router = APIRouter(prefix="/v1/claims", tags=["claims"])


@router.post("", response_model=api.Claims, openapi_extra=body_of(api.NewClaims))
async def claim_trials(request: Request, caller: AnyKey) -> Response:
    """Claim free trials of an external evaluation. With none free, ask again until its status is not `running`."""
    body = await read(request, api.NewClaims)
    return reply(await ClaimService(context_of(request), caller, body.seconds).claim(body.evaluation, body.count))


@router.post("/renew", response_model=api.Held, openapi_extra=body_of(api.Renewal))
async def renew_claims(request: Request, caller: AnyKey) -> Response:
    """Keep these claims for longer."""
    body = await read(request, api.Renewal)
    return reply(await ClaimService(context_of(request), caller, body.seconds).renew(body.claims))


@router.post("/release", status_code=204, openapi_extra=body_of(api.ClaimIds))
async def release_claims(request: Request, caller: AnyKey) -> None:
    """Free these claims' trials at once. They keep their steps."""
    await ClaimService(context_of(request), caller).release((await read(request, api.ClaimIds)).claims)


@router.post("/{id}/steps", response_model=api.ClaimStepReply, openapi_extra=body_of(api.ClaimStep))
async def step_claim(id: str, request: Request, caller: AnyKey) -> Response:
    """Play an action or a tool call, and renew the claim. A repeat with the same `step` gets the original reply."""
    return reply(await ClaimService(context_of(request), caller).step(id, await read(request, api.ClaimStep)))


@router.post("/{id}/end", response_model=EndReply, openapi_extra=body_of(api.EndClaim, required=False))
async def end_claim(id: str, request: Request, caller: AnyKey) -> Response:
    """End the trial now and grade it. One that is already over keeps its ending."""
    return reply(await ClaimService(context_of(request), caller).end(id, await read(request, api.EndClaim)))
